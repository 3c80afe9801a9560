import { imageUrl } from "../api.js";
import { t } from "../language.js";
import { html } from "../ui.js";

/** @param {{ id: string }} props An image that the router stores. */
export const Picture = ({ id }) => html`
  <a class="picture" href=${imageUrl(id)} target="_blank">
    <img src=${imageUrl(id)} alt=${t("Attached image")} />
  </a>
`;
