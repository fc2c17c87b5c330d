// Behaviour that every page shares. Pages ask for it with data attributes, because inline scripts are forbidden.

document.addEventListener("click", (event) => {
  const remover = event.target.closest("[data-remove]");
  remover?.closest(remover.dataset.remove).remove();
});
