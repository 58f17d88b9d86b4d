// Signing out ends the session on the server. This clears the pages that the browser still holds of it.
const signInForm = document.getElementById("sign-in");
if (signInForm) {
  signInForm.action += location.hash; // The server never sees this part of a deep link.
  new BroadcastChannel("session").postMessage("ended");
} else if (document.getElementById("sign-out")) {
  new BroadcastChannel("session").onmessage = async () => {
    const response = await fetch("/login", { method: "HEAD", redirect: "manual" }).catch(() => null);
    if (response?.status === 401) location.reload();
  };
  addEventListener("pageshow", (event) => {
    if (!event.persisted) return; // Otherwise it comes from the back-forward cache, and the server was not asked.
    document.documentElement.hidden = true;
    location.reload();
  });
}
