// What Streamlit's own page leaves undone. It is called with the names of the pages, and acts once.
((pages) => {
  if (window.evoback) return;
  window.evoback = true;
  const listen = (event, handle) => document.addEventListener(event, handle, true);
  const linkOf = (event) => event.target.closest?.('a[data-testid^="stTopNav"]');

  // A server that has forgotten this tab drops its next action. The address has the settings, so a reload loses none.
  const app = document.querySelector('[data-testid="stApp"]');
  new MutationObserver(() => app.dataset.testConnectionState === "CONNECTED" && location.reload())
    .observe(app, { attributeFilter: ["data-test-connection-state"] });

  // A page that is opened in a new tab gets this tab's settings.
  for (const name of ["pointerover", "pointerdown", "focusin"]) {
    listen(name, (event) => linkOf(event) && (linkOf(event).search = location.search));
  }
  listen("click", (event) => {
    const isForNewTab = linkOf(event) && (event.ctrlKey || event.metaKey || event.shiftKey);
    const isRepeat = event.detail > 1 && event.target.closest('[class*="st-key-once-"]');
    if (isForNewTab || isRepeat) event.stopPropagation();
  });

  // Streamlit remembers a theme only for the page at which the tab was loaded.
  const setItem = Storage.prototype.setItem;
  Storage.prototype.setItem = function (key, value) {
    const theme = key.match(/^(stActiveTheme-\/).*(-v\d+)$/);
    for (const each of theme ? ["", ...pages].map((page) => theme[1] + page + theme[2]) : [key]) {
      setItem.call(this, each, value);
    }
  };
})
