// A stable address, such as a notification's, lacks the secret base that the cookie is tied to. Only this origin's
// storage has that, so no server on another port can lead a browser there.

const base = localStorage.getItem("gatewright:base");
if (base && !location.pathname.startsWith("/s/") && !new URL(location).searchParams.has("token")) {
  location.replace(base + location.pathname + location.search + location.hash);
}
