// Start-up, and what each control does.

async function unpack(id) {
  const text = atob($(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

/** Apply the choice of a clicked element, and bring what it changed into sight. */
function choose(view, changes) {
  const onMap = $("map").parentNode.contains(document.activeElement);
  view.set(changes);
  if ("node" in changes) {
    $("node-panel").focus({ preventScroll: true });
    $("node-panel").scrollIntoView({ block: "nearest" });
  } else if (onMap && document.activeElement === document.body) {
    $("map").querySelector(".spot")?.focus({ preventScroll: true });
  }
}

function listenToPeriod(view) {
  const moves = { earlier: [1, -0.5], later: [1, 0.5], "zoom-in": [0.5, 0], "zoom-out": [2, 0] };
  for (const [id, move] of Object.entries(moves)) $(id).onclick = () => view.nudge(...move);
  $("unzoom").onclick = () => view.set({ from: null, to: null });
  for (const input of [$("from"), $("to")]) {
    input.oninput = () => {
      input.dataset.typing = "yes";
      input.setCustomValidity("");
    };
    input.onchange = () => {
      const { clock, start, end } = view.period;
      const time = clock.read(input.value);
      input.setCustomValidity(Number.isFinite(time) ? "" : `Write it as ${clock.text(start)}`);
      if (!input.reportValidity()) return;
      delete input.dataset.typing;
      if (input.id === "from") view.zoomTo(time, time > end ? view.run.span[1] : end);
      else view.zoomTo(time < start ? view.run.span[0] : start, time);
      view.drawControls();
    };
  }
}

function listen(view) {
  const chosen = ({ target }) => target.closest?.("[data-set]");
  addEventListener("click", (event) => chosen(event) && choose(view, JSON.parse(chosen(event).dataset.set)));
  $("map").onkeydown = (event) => {
    if (!["Enter", " "].includes(event.key) || !chosen(event)) return;
    event.preventDefault();
    choose(view, JSON.parse(chosen(event).dataset.set));
  };
  addEventListener("popstate", () => view.follow());
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) view.draw();
    width = innerWidth;
  });
  listenToPeriod(view);
  $("level").onchange = ({ target }) => view.set({ level: target.value });
  $("revisions").onchange = ({ target }) => view.set({ revisions: target.checked });
  $("graphs").onchange = ({ target }) => view.set({ graph: target.value, level: "main", from: null, to: null, node: null });
  $("search").oninput = ({ target }) => view.run && search(view, target.value);
  $("search").onkeydown = async ({ key, target }) => {
    const [first] = key === "Enter" && view.run ? await search(view, target.value) : [];
    if (first !== undefined) choose(view, { node: first });
  };
}

async function start() {
  const [library, data] = await Promise.all([unpack("library"), $("data").textContent && unpack("data")]);
  document.head.append(element("script", {}, library));
  const view = new View();
  listen(view);
  if (data) {
    const { run, details } = JSON.parse(data);
    view.load(run, details);
    view.drawTop();
    await new Promise((painted) => setTimeout(painted));
    view.drawRest();
  } else {
    $("message").textContent = "Waiting for the daemon.";
    view.live = new Live(view);
    await view.live.refresh();
  }
  document.body.dataset.drawn = "yes";
}

start().catch((error) => {
  Object.assign($("message"), { hidden: false, textContent: `This page could not be drawn: ${error}` });
  throw error;
});
