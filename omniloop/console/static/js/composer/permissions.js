// What a session may do.

import { dotted } from "../format.js";
import { t } from "../language.js";
import { can } from "../state/catalogue.js";
import { FULL_ACCESS, safeLimits } from "../state/choices.js";
import { html, useState } from "../ui.js";
import { Dialog, Field } from "../widgets/dialog.js";
import { Icon } from "../widgets/icon.js";
import { Menu } from "../widgets/menu.js";
import { Pending } from "./pickers.js";

/** @typedef {Api["PermissionsInput"]} Permissions */
/** @typedef {import("../widgets/menu.js").Choice} Choice */

const sandboxes = () => [
  {
    value: "SANDBOX_MODE_READ_ONLY",
    label: t("Read-only"),
    note: t("Tools change no file of yours"),
  },
  {
    value: "SANDBOX_MODE_WORKSPACE_WRITE",
    label: t("Workspace write"),
    note: t("Tools may write in the workspace"),
  },
  {
    value: FULL_ACCESS,
    label: t("Full access"),
    note: t("Tools may write wherever the engine can"),
  },
];

/** @param {Permissions["network"]} network */
function networkName({ mode, hosts = [] } = {}) {
  if (mode === "NETWORK_MODE_NONE") return t("No network");
  if (mode === "NETWORK_MODE_ALL") return t("Every host");
  if (mode !== "NETWORK_MODE_LISTED") return t("The engine's default");
  const names = hosts.map((host) => (host === "registries" ? t("Package registries") : host));
  return names.join(", ") || t("No listed host");
}

/** @param {{ permissions?: Permissions, planning: boolean }} options */
export function modeName({ permissions, planning }) {
  if (planning) return t("Planning");
  return sandboxes().find(({ value }) => value === permissions?.sandbox)?.label ?? "";
}

/**
 * Every part of the permissions, in words. Those that say nothing are empty.
 * @param {{ permissions?: Permissions, planning: boolean }} options
 */
export function permissionWords(options) {
  const { sandbox, approvals, network, hideCredentials, trustWorkspace, trustUserSettings } =
    options.permissions ?? {};
  const isConfined = sandbox !== FULL_ACCESS;
  return [
    modeName(options),
    approvals === "APPROVAL_POLICY_ASK" ? t("Ask me") : t("Refuse without asking"),
    isConfined && network ? networkName(network) : "",
    isConfined && network ? (hideCredentials ? t("Keys hidden") : t("Keys readable")) : "",
    trustWorkspace || trustUserSettings ? t("Runs hooks") : t("Runs no hooks"),
  ];
}

/** @param {import("./pickers.js").PickerProps} props */
export function PermissionsPicker({ options, running, onChange }) {
  const [isListing, setListing] = useState(false);
  const { engine, permissions = {} } = options;
  const change = (/** @type {Permissions} */ permissions) => onChange({ permissions });
  /** @type {(name: keyof Permissions, title: string, choices: Choice[]) => MenuGroup} */
  const group = (name, title, choices) => ({
    title,
    choices,
    value: permissions[name] ?? false,
    onPick: (value) => change({ [name]: value }),
  });
  const trust = [
    { value: false, label: t("Do not run them") },
    { value: true, label: t("Trust and run them") },
  ];
  const safe = safeLimits(engine, permissions.sandbox).network;
  /** @type {Permissions["network"][]} */
  const offered = [
    { mode: "NETWORK_MODE_NONE" },
    safe,
    permissions.network,
    { mode: "NETWORK_MODE_ALL" },
  ];
  const networks = new Map(offered.map((network) => [networkName(network), network ?? {}]));
  const rules = permissions.allow?.values ?? [];
  const groups = [
    group("sandbox", t("Sandbox"), sandboxes()),
    {
      title: t("Before it acts"),
      value: options.planning,
      choices: [
        { value: false, label: t("Go ahead") },
        {
          value: true,
          label: t("Plan first"),
          note: t("It changes nothing until you approve its plan"),
        },
      ],
      onPick: (/** @type {boolean} */ planning) => onChange({ planning }),
    },
    can(engine, "approvals") &&
      group("approvals", t("To go beyond it"), [
        { value: "APPROVAL_POLICY_ASK", label: t("Ask me") },
        { value: "APPROVAL_POLICY_NEVER", label: t("Refuse without asking") },
      ]),
    rules.length > 0 && {
      title: t("Allowed for this session"),
      value: true,
      choices: [
        { value: true, label: rules.join(", ") },
        { value: false, label: t("Ask about these again") },
      ],
      onPick: () => change({ allow: { values: [] } }),
    },
    safe && {
      title: t("Network"),
      value: networkName(permissions.network),
      choices: [
        ...[...networks.keys()].map((value) => ({ value, label: value })),
        { value: "", label: t("Hosts that I name…") },
      ],
      onPick: (/** @type {string} */ name) =>
        name ? change({ network: networks.get(name) }) : setListing(true),
    },
    safe &&
      group("hideCredentials", t("Your keys and logins"), [
        { value: true, label: t("Hide them from tools") },
        { value: false, label: t("Let tools read them") },
      ]),
    group("trustWorkspace", t("The workspace's hooks and extensions"), trust),
    can(engine, "user-settings") &&
      group("trustUserSettings", t("Your own hooks and MCP servers"), trust),
  ];
  const now = running ?? options;
  const [before, after] = [permissionWords(now), permissionWords(options)];
  const coming = dotted(...after.filter((words, index) => words !== before[index]));
  const { sandbox, trustWorkspace, trustUserSettings } = now.permissions ?? {};
  const isRisky = sandbox === FULL_ACCESS || trustWorkspace || trustUserSettings;
  const list = (/** @type {Record<string, string>} */ { hosts }) =>
    change({
      network: { mode: "NETWORK_MODE_LISTED", hosts: hosts.split(/[\s,]+/).filter(Boolean) },
    });
  return html`
    <${Menu} label=${t("Permissions")} groups=${groups}>
      <span class="with-icon ${isRisky ? "warning" : ""}">
        <${Icon} name="shield" />
        <${Pending} now=${before[0]} next=${coming || before[0]} />
      </span>
    <//>
    ${
      isListing &&
      html`
        <${Dialog}
          title=${t("Network")}
          action=${t("Save")}
          onConfirm=${list}
          onClose=${() => setListing(false)}
        >
          <${Field}
            name="hosts"
            label=${t("Hosts that tools may reach")}
            defaultValue=${permissions.network?.hosts?.join(", ")}
            note=${t("For example: registries, github.com, *.example.com")}
          />
        <//>
      `
    }
  `;
}
