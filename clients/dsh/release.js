// The plugin builds on parts of dsh's loop that are not public, so it runs only where it is proved.

export const PROVED_RELEASE = "0.2.1-rc.2";

export function checkRelease(release) {
  if (release === PROVED_RELEASE) return;
  throw new Error(
    `omniloop's plugin works with dsh ${PROVED_RELEASE}, and this is dsh ${release}. ` +
      "Use that release, or run: omniloop install dsh-plugin --remove",
  );
}
