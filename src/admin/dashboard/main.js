// Joins the feed to the panels. The build puts every script of this folder into one module, with
// this one last; the others only declare things.

const api = new Api();
const traffic = new Traffic();

const feed = new Feed(api, {
  onStatus(status, isContinuous) {
    if (!isContinuous) traffic.interrupt();
    routes.record(status.now, status.routes);
  },
  onLimits(now, all) {
    clients.record(now, all);
    limits.record(now, all);
    lookup.record(all);
  },
  onPolled() {
    if (document.hidden) return;
    signIn.show(feed.isLocked);
    render();
    if (!feed.failure) lookup.refresh();
  },
  limitsInView: () => [clients.scope, ...limits.visible.map(({ name }) => name)],
});

const resetDialog = new ResetDialog(api, {
  onDone(counter) {
    clients.forget(counter);
    feed.refresh();
  },
});
const onReset = (counter) => resetDialog.open(counter);

const signIn = new SignIn(api, { onToken: () => feed.refresh() });
const notices = new Notices();
const overview = new Overview();
const clients = new ClientsPanel({ onReset, onChange: render });
const lookup = new LookupPanel(api, { onReset });
const health = new HealthPanel();
const routes = new RoutesPanel(traffic);
const limits = new LimitsPanel({ onReset, onShowClients: (limit) => clients.showOnly(limit) });

function render() {
  const { status, failure, isLocked } = feed;
  const main = document.querySelector("main");
  main.hidden = byId("filter").hidden = !status || isLocked;
  main.classList.toggle("stale", failure !== null);
  if (isLocked) setIndicator(byId("connection"), "", "Locked");
  else if (failure) setIndicator(byId("connection"), "bad", "No answer");
  else setIndicator(byId("connection"), "good", "Live");
  notices.show(feed);
  if (main.hidden) return;

  const filter = byId("filter").value.trim().toLowerCase();
  setText(byId("version"), status.version);
  overview.show(status, traffic.series(), clients.limited);
  health.show(status);
  for (const panel of [clients, routes, limits]) panel.show(filter);
}

async function reloadConfig() {
  try {
    await api.reload();
    toast("The config was reloaded.");
  } catch (error) {
    toast(error.message);
  }
  feed.refresh();
}

function focusFilterOnSlash(event) {
  const isTyping = event.target.matches("input:not([type=radio]), select");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId("filter").focus();
}

document.title = `Penstock at ${location.host}`;
byId("filter").addEventListener("input", render);
byId("reload").addEventListener("click", reloadConfig);
document.addEventListener("keydown", focusFilterOnSlash);
document.addEventListener("visibilitychange", () => feed.refresh());
watchSelection();
feed.run();
