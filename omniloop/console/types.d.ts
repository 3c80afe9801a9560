// The types that the page's JSDoc comments share. `npm run types` generates the API's.

import type { ComponentChildren } from "preact";
import type * as Schema from "../../clients/typescript/src/schema.ts";

declare global {
  type Api = Schema.components["schemas"];
  type Rpc = { [Name in keyof Api]: Name extends `${infer Call}Request` ? Call : never }[keyof Api];
  type RequestOf<Call extends Rpc> = Api[`${Call}Request`];
  type ResponseOf<Call extends Rpc> = Api[`${Call}Response`];
  type Session = Api["Session"];
  type FollowedLog = import("./static/js/transcript/followed-log.js").FollowedLog;
  type MenuGroup = import("./static/js/widgets/menu.js").Group;
  type Children = ComponentChildren;
  /** An event of a control. */
  type EventOn<Target> = Event & { currentTarget: Target };

  /** What the pickers show and change. A `Session` has these fields too. */
  interface Options {
    engine: string;
    model: string;
    reasoningEffort: string;
    planning: boolean;
    permissions?: Api["PermissionsInput"];
    mcpServers: string[];
  }

  /** What a new session is made with. */
  interface Choices extends Options {
    cwd: string;
    title: string;
    worktree: "" | "commit" | "uncommitted";
  }

  type OnChange = (changes: Partial<Choices>) => void;

  interface LineComment {
    path: string;
    line: number;
    /** The line as the diff has it, with its mark. */
    code: string;
    text: string;
  }

  /** What a person has written. */
  interface Content {
    text: string;
    images: string[];
    comments: LineComment[];
  }

  var trustedTypes: { createPolicy<Rules>(name: string, rules: Rules): Rules } | undefined;
}
