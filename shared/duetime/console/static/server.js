// Requests to the console. The token is kept for this origin alone, which includes the port.

const localZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export class Locked extends Error {}

export async function signIn() {
  const offered = new URLSearchParams(location.hash.slice(1)).get("token");
  if (offered) history.replaceState(null, "", location.pathname + location.search);
  for (const given of [offered, localStorage.token].filter(Boolean)) {
    const reply = await fetch("/session", { method: "POST", headers: { Authorization: `Bearer ${given}` } });
    const { token } = await reply.json();
    if (token) return (localStorage.token = token);
  }
  throw new Locked();
}

async function ask(address, options = {}) {
  const headers = {
    Authorization: `Bearer ${localStorage.token}`,
    "Content-Type": "application/json",
    "Duetime-Zone": localStorage.utc ? "UTC" : localZone,
    "Duetime-Local-Zone": localZone,
  };
  const offline = document.getElementById("offline");
  const reply = await fetch(address, { ...options, headers }).catch((error) => {
    offline.hidden = false;
    throw error;
  });
  offline.hidden = true;
  if (reply.status === 401) throw new Locked();
  return reply;
}

export async function read(address) {
  const reply = await ask(address);
  const template = document.createElement("template");
  template.innerHTML = await reply.text();
  return { content: template.content, address: reply.url };
}

export async function post(address, fields) {
  return (await ask(address, { method: "POST", body: JSON.stringify(fields) })).json();
}
