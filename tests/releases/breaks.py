"""Compares two descriptions from `surface`, and says what would break a program of the older."""

from math import inf


def breaks(old, new):
    """Returns a line for each change that breaks a caller or a subclass. Others are allowed."""
    found = []
    for key, was in old.items():
        if key not in new:
            found.append(f"{key} is gone")
            continue
        # A subclass's method must take all that omniloop passes to it, so it can gain nothing.
        is_overridden = "must_define" in old.get(key.rpartition(".")[0], {})
        found += [
            f"{key}: {fact} was {was.get(fact)}, and is {new[key].get(fact)}"
            for fact in _changed_facts(was, new[key], is_overridden)
        ]
    return found + [
        f"{key} is new, and required"
        for key, now in new.items()
        if key not in old and now.get("required") and _owner(key) in old
    ]


def _owner(key):
    """Returns the command of a flag, or the table of a config key."""
    if key.startswith("command "):
        return key.rpartition(" ")[0]
    return key.rpartition(".")[0].removesuffix(".NAME") or "python omniloop.config.Config"


def _changed_facts(was, now, is_overridden):
    if not set(now.get("must_define", ())) <= set(was.get("must_define", ())):
        yield "must_define"
    for fact, before in was.items():
        after = now.get(fact)
        match fact:
            case "parameters":
                is_kept = after == before or (not is_overridden and _takes_calls(before, after))
            case "bases" | "choices":
                is_kept = set(before) <= set(after or ())
            case "required" | "frozen":
                is_kept = before or not after
            case "repeats":
                is_kept = after or not before
            case "min":
                is_kept = _or(after, -inf) <= _or(before, -inf)
            case "max":
                is_kept = _or(after, inf) >= _or(before, inf)
            case _:
                is_kept = fact == "must_define" or after == before
        if not is_kept:
            yield fact


def _or(bound, unbounded):
    return unbounded if bound is None else bound


def _takes_calls(before, after):
    """Tells whether every call that fitted the old parameters means the same to the new ones."""
    if after is None:
        return False
    old, new = _Parameters(before), _Parameters(after)
    added_positions = new.positional[len(old.positional) :]
    return (
        new.positional[: len(old.positional)] == old.positional
        and not (added_positions and "*" in old.catch_alls)
        and old.named <= new.named
        and old.catch_alls <= new.catch_alls
        and old.defaults.items() <= new.defaults.items()
        and new.required <= old.required
    )


class _Parameters:
    def __init__(self, written):
        self.positional, self.defaults = [], {}
        self.named, self.required, self.catch_alls = set(), set(), set()
        for text in written:
            name, _, default = text.partition("=")
            if name == "/":
                self.named.clear()
            elif name.startswith("*"):
                self.catch_alls |= {"*" * name.count("*")} if name != "*" else set()
            else:
                self.named.add(name)
                if not any(each[0] == "*" for each in written[: written.index(text)]):
                    self.positional.append(name)
                if default:
                    self.defaults[name] = default
                else:
                    self.required.add(name)
