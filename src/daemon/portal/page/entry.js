// The views for someone who is not logged in, or has followed a link.

import { post } from "../../web/page/api.js";
import { h } from "../../web/page/dom.js";
import { explain, field, isUnknown, toast, withFields } from "./parts.js";
import { spoken, t } from "./words.js";

const heading = () => [
  h("img", { src: "web/page/icon.svg", alt: "", width: 56, height: 56 }),
  h("h1", {}, t("welcome")),
];

/**
 * A link acts only at a tap, because some mail scanners run the scripts of a page.
 * @param {"login" | "confirm"} path
 * @param {string} token
 * @param {() => void} done
 */
export function followed(path, token, done) {
  async function onclick() {
    try {
      await post(path, { token });
      toast(path === "confirm" ? t("confirmed") : "");
    } catch (error) {
      toast(explain(error));
      if (!isUnknown(error)) return;
    }
    done();
  }
  return [
    ...heading(),
    path === "login" && h("p", {}, t("invited")),
    h("button", { class: "primary", onclick }, t(path === "login" ? "log-in" : "confirm")),
  ];
}

export function loggedOut() {
  const ask = withFields(({ address }) =>
    post("invitation", { address }).then(
      () => toast(t("asked-link")),
      (error) => toast(explain(error)),
    ),
  );
  // On an iPhone, a link opens in Safari and not in the app on the home screen.
  const paste = withFields(({ link = "" }) => (location.hash = new URL(link).hash));
  const address = { name: "address", type: "email", autocomplete: "email", required: true };
  return [
    ...heading(),
    h("p", {}, t("logged-out")),
    spoken.can_mail &&
      h(
        "form",
        { class: "card", onsubmit: ask },
        field(t("your-address"), h("input", address)),
        h("button", { class: "primary" }, t("ask-link")),
      ),
    h(
      "form",
      { class: "card", onsubmit: paste },
      field(
        t("paste"),
        h("input", { name: "link", type: "url", autocomplete: "off", required: true }),
      ),
      h("button", {}, t("continue")),
    ),
  ];
}
