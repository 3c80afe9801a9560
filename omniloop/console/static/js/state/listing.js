// Which sessions the sidebar shows, and in what order. The router does the searching.

import { call, isOutage } from "../api.js";
import { keep, recall } from "./kept.js";
import { changed } from "./page.js";
import { currentSessions, folderOf, isBusy, isWaiting, remember } from "./sessions.js";

const PAGE = 50;
const MAX_BUSY = 500;
const MAX_PAGE_SIZE = 500;
const TYPING_MS = 200;
const SEARCH_AGAIN_MS = 2000;
const NO_FILTERS = { search: "", engine: "", cwd: "", only: "" };
/** @type {Session["state"][]} */
const BUSY_STATES = ["SESSION_STATE_WAITING", "SESSION_STATE_RUNNING"];

export const listing = {
  isLoaded: false,
  /** @type {Error | undefined} */
  error: undefined,
  count: PAGE,
  hasMore: false,
  /** @type {Set<string> | undefined} The ids that the search has found. */
  found: undefined,
};
let latest = 0;
let timer = 0;

/** `only` is "", a session's state, or "archived". */
export const filters = () => recall("filters", NO_FILTERS);

/** @param {Partial<typeof NO_FILTERS>} changes */
export function filter(changes) {
  keep("filters", { ...filters(), ...changes });
  listing.count = PAGE;
  loadIn("search" in changes ? TYPING_MS : 0);
  changed.send();
}

export async function showOlder() {
  listing.count += PAGE;
  await load();
}

/** @param {boolean} isAtOnce Otherwise the stream has told all, unless there is a search. */
export function refreshListing(isAtOnce) {
  if (isAtOnce) loadIn(0);
  else if (listing.found && !timer) loadIn(SEARCH_AGAIN_MS);
}

/** @param {number} milliseconds */
function loadIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(load, milliseconds);
}

/**
 * @param {RequestOf<"ListSessions">} request
 * @param {number} count
 */
async function latestOf(request, count) {
  const sessions = [];
  let pageToken = "";
  do {
    const pageSize = Math.min(count - sessions.length, MAX_PAGE_SIZE);
    const page = await call("ListSessions", { ...request, byActivity: true, pageSize, pageToken });
    sessions.push(...page.sessions);
    pageToken = page.nextPageToken;
  } while (pageToken && sessions.length < count);
  remember(...sessions);
  return { ids: sessions.map(({ id }) => id), hasMore: Boolean(pageToken) };
}

async function load() {
  const own = ++latest;
  timer = 0;
  const { only, engine, cwd } = filters();
  const search = filters().search.trim();
  const states = only && only !== "archived" ? [/** @type {Session["state"]} */ (only)] : [];
  const busy = (/** @type {string} */ search) =>
    BUSY_STATES.map((state) => latestOf({ states: [state], search, withArchived: true }, MAX_BUSY));
  try {
    const [recent, ...matches] = await Promise.all([
      latestOf({ search, engine, cwd, states, onlyArchived: only === "archived" }, listing.count),
      ...busy(search),
    ]);
    if (search) await Promise.all(busy("")); // The tab's title counts them all.
    if (own !== latest) return;
    const found = search && new Set([recent, ...matches].flatMap(({ ids }) => ids));
    const loaded = { isLoaded: true, error: undefined, hasMore: recent.hasMore };
    Object.assign(listing, loaded, { found: found || undefined });
  } catch (error) {
    if (own === latest && !isOutage(error)) listing.error = /** @type {Error} */ (error);
  }
  changed.send();
}

/** @param {Session} session */
function fits(session) {
  const { engine, cwd, only } = filters();
  const isShown = only === "archived" ? session.archived : !session.archived || isBusy(session);
  return (
    isShown &&
    ["", "archived", session.state].includes(only) &&
    ["", session.engine].includes(engine) &&
    (!cwd || `${folderOf(session)}/`.startsWith(cwd.replace(/\/?$/, "/"))) &&
    (listing.found?.has(session.id) ?? true)
  );
}

/** @typedef {{ session: Session, depth: number }} Row */

/**
 * Each family is a session and those that came from it. The one that was active last comes first.
 * @param {Session[]} latestFirst
 */
function families(latestFirst) {
  const byId = new Map(latestFirst.map((session) => [session.id, session]));
  const children = Map.groupBy(latestFirst, ({ parentId }) => parentId);
  /** @type {(session: Session) => Session} */
  const rootOf = (session) => {
    const parent = byId.get(session.parentId);
    return parent ? rootOf(parent) : session;
  };
  /** @type {(session: Session, depth: number) => Row[]} */
  const branch = (session, depth) => [
    { session, depth },
    ...(children.get(session.id) ?? []).flatMap((child) => branch(child, depth + 1)),
  ];
  return [...new Set(latestFirst.map(rootOf))].map((root) => branch(root, 0));
}

/** The rows under each heading: "waiting", "running", and then the path of each workspace. */
export function sections() {
  const fitting = currentSessions()
    .filter(fits)
    .sort((one, other) => ((one.updateTime ?? "") < (other.updateTime ?? "") ? 1 : -1));
  const shown = fitting.filter((session, index) => index < listing.count || isBusy(session));
  const headingOf = (/** @type {Row[]} */ rows) => {
    if (rows.some(({ session }) => isWaiting(session))) return "waiting";
    return rows.some(({ session }) => isBusy(session)) ? "running" : folderOf(rows[0].session);
  };
  const grouped = Map.groupBy(families(shown), headingOf);
  const groups = [...new Set(["waiting", "running", ...grouped.keys()])]
    .map((heading) => ({ heading, rows: grouped.get(heading)?.flat() ?? [] }))
    .filter(({ rows }) => rows.length);
  return { groups, hasOlder: listing.hasMore || shown.length < fitting.length };
}
