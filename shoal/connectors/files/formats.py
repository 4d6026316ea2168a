"""Telling a file's format from its first bytes, or else from its name."""

import re
from pathlib import PurePath

HEAD_BYTES = 1 << 13

_TOP = rb"(\xef\xbb\xbf)?\s*+"
_XML = _TOP + rb"(<[?!].*?>\s*+)*+<"
_MARKS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d(1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "Parquet": rb"PAR1",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "Matrix Market": _TOP + rb"(?i:%+MatrixMarket)",
    "Pajek": _TOP + rb"([%#][^\n]*\s*+)*+(?i:\*(vertices|network)\b)",
    "GEXF": _XML + rb"gexf",
    "GraphML": _XML + rb"graphml",
    "GML": _TOP + rb"((#|Creator|Version)[^\n]*\s*+)*+graph\s*\[",
    "node-link JSON": _TOP + rb'{\s*"(directed":\s*\w+,\s*"multigraph|nodes":\s*\[\s*{)',
    "JSON Lines": _TOP + rb'((#|//|```)[^\n]*\s*+)*+(\[\s*)?{\s*"',
    # The rest are known only so that a refusal can name them.
    "XML or HTML": _TOP + rb"(?i:<\?xml|<!doctype|<html)",
    "tar": rb".{257}ustar[\x00 ]",
    "7z": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
    "LZ4": rb"\x04\x22\x4d\x18",
    "SQLite": rb"SQLite format 3",
    "Arrow or Feather": rb"ARROW1\x00|\xff{4}",
    "Avro": rb"Obj\x01",
    "ORC": rb"ORC[\x00-\x1f]",
    "HDF5": rb"\x89HDF",
    "NumPy": rb"\x93NUMPY",
    "pickle": rb"\x80[\x02-\x05]",
    "MATLAB": rb"MATLAB \d",
    "PDF": rb"%PDF-",
    "pcap": rb"\xd4\xc3\xb2\xa1|\n\r\r\n.{4}\x4d\x3c",
    "mbox": rb"From \S+ +\w{3} \w{3} +\d+ \d\d:",
    "Graphviz DOT": _TOP + rb'((#|//)[^\n]*\s*+)*+(strict )?(di)?graph\s*(\w+|"[^"]*")?\s*{',
    "UCINET DL": _TOP + rb"(?i:dl[\s,]+n[rm]?\s*=)",
    "GDF": _TOP + rb"(?i:nodedef>)",
    "LEDA": _TOP + rb"(#[^\n]*\s*+)*+LEDA\.GRAPH",
    "DIMACS": rb"(c[^\n]*\n)*+p (edge|col|sp|max) +\d+ +\d+",
}
_EXTENSIONS = {".gml": "GML", ".graphml": "GraphML", ".gexf": "GEXF", ".tgf": "TGF", ".lgl": "LGL"}
_EXTENSIONS |= {".mtx": "Matrix Market"}
_EXTENSIONS |= {".adjlist": "adjacency list", ".metis": "METIS", ".sif": "SIF", ".g6": "graph6"}


def format_in(head: bytes, name: str) -> str:
    """The name of a file's format, which is "text" unless something says otherwise."""
    marked = (kind for kind, mark in _MARKS.items() if re.match(mark, head, re.DOTALL))
    extension = PurePath(re.sub(r"\.(gz|bz2|xz|zst)$", "", name.lower())).suffix
    return next(marked, _EXTENSIONS.get(extension, "text"))
