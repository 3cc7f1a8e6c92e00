// Requests to the service. Every failure becomes an error that says what to do.

export const session = { token: sessionStorage.getItem("token") ?? "", me: null, layout: null };
export const may = (right) => session.me?.rights.includes(right) ?? false;

const ADVICE = {
  401: "The token is wrong, or was revoked. Ask a supervisor for a new one.",
  403: "Your role does not allow this. Ask a supervisor.",
  408: "The files took too long to send. Try again.",
  413: "The files are too large to send. Screen fewer at once, or search by hand.",
  503: "The service is too busy, or cannot write its records. Try again, and search by hand if this goes on.",
};

// `read` names the method of the response that gives its body.
export async function request(path, { seconds = 10, read = "json", headers, ...options } = {}) {
  const { token } = session;
  let response;
  try {
    const signal = AbortSignal.timeout(1000 * seconds);
    response = await fetch(path, { ...options, signal, headers: { ...headers, Authorization: `Bearer ${token}` } });
    if (response.ok) return await response[read]();
  } catch (error) {
    const cause = error.name === "TimeoutError" ? "The service does not answer." : "The service cannot be reached.";
    throw new Error(`${cause} Screen passengers by hand, and call a supervisor.`);
  }
  const { status } = response;
  const { detail = `it answered ${status}` } = await response.json().catch(() => ({}));
  if (status === 401 && token === session.token) window.dispatchEvent(new CustomEvent("refused", { detail: ADVICE[401] }));
  throw Object.assign(new Error(ADVICE[status] ?? `The service refused this: ${detail}.`), { status });
}

export const decisionPath = (id) => `v1/decisions/${encodeURIComponent(id)}`;

// Calls `work` again and again, with a pause after each call has ended.
export async function repeat(work, pauseMs) {
  for (;;) {
    await work();
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
