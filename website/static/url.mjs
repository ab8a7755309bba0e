// The URL fragment holds an optional element id to scroll to, then settings: "#install&L=12&k=2,3".

export function parseFragment(fragment = location.hash.slice(1)) {
  const [first, ...rest] = fragment.split("&");
  const hasAnchor = !first.includes("=");
  const [anchor = ""] = new URLSearchParams(hasAnchor ? first : "").keys(); // percent-decodes it
  return { anchor, settings: [...new URLSearchParams(hasAnchor ? rest.join("&") : fragment)] };
}

export function buildUrl(settings, anchor = "") {
  const query = String(new URLSearchParams(settings)).replaceAll("%2C", ",");
  const fragment = [encodeURIComponent(anchor), query].filter(Boolean).join("&");
  return location.href.split("#")[0] + (fragment && `#${fragment}`);
}

/**
 * Keep the URL and a page's settings in step. `getSettings` returns [key, value] pairs, and
 * `applySettings` receives them. Returns the function to call when the settings have changed.
 */
export function bindUrl(getSettings, applySettings) {
  let timer;
  let isDirty = false;

  function flush(anchor) {
    history.replaceState(null, "", buildUrl(getSettings(), anchor));
    isDirty = false;
  }
  // Browsers rate-limit replaceState, so updates are throttled.
  function updateUrl() {
    isDirty = true;
    if (timer) return;
    flush();
    timer = setTimeout(() => {
      timer = null;
      if (isDirty) updateUrl();
    }, 350);
  }
  function applyUrl() {
    const { anchor, settings } = parseFragment();
    isDirty = false;
    if (anchor && !settings.length) return flush(anchor); // a link to a heading keeps the settings
    applySettings(settings);
    document.getElementById(anchor)?.scrollIntoView();
  }

  addEventListener("hashchange", applyUrl);
  // A link may leave the page before the throttled update, and Back must restore the settings.
  addEventListener("click", () => isDirty && flush(), { capture: true });
  applyUrl();
  return updateUrl;
}
