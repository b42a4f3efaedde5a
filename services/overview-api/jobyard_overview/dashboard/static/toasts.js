// Short messages about what has just been done. A failure stays long enough to be read.

// The API's messages begin in lower case. A name at the start keeps its spelling.
export const asSentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());

export function toast(text, failed = false) {
  const message = Object.assign(document.createElement("p"), { textContent: asSentence(text), className: failed ? "bad" : "" });
  message.addEventListener("click", () => message.remove());
  document.getElementById("toasts").append(message);
  setTimeout(() => message.remove(), failed ? 15000 : 4000);
}

export function toastOnNextPage(text) {
  sessionStorage.setItem("toast", text);
}

if (sessionStorage.getItem("toast")) toast(sessionStorage.getItem("toast"));
sessionStorage.removeItem("toast");
