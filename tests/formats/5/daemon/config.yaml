source: {type: simulator, nodes: 30, k: 2, degree: 6, mixing: 0.1, snapshots: 20, live: false}
window: {size: 1s}
sink: {type: csv, path: labels.csv, emit: all}
checkpoint: {path: checkpoints}
http: {port: 0}
