import { html } from "../ui.js";

/** @param {{ facts: [string, string | number][] }} props Those with no value are left out. */
export const Facts = ({ facts }) => html`
  <dl class="facts">
    ${facts.map(
      ([name, value]) =>
        Boolean(value) &&
        html`
          <dt>${name}</dt>
          <dd>${value}</dd>
        `,
    )}
  </dl>
`;
