"""An outcome in which every piece of text comes from a hostile manifest."""

import json

from hypothesis import strategies as st
from msgspec.structs import replace

from reconciler.model.objects import Key
from reconciler.model.outcome import CallOut, Change, Contents, FieldDiff, Outcome, Problem
from reconciler.model.paths import names_in

ATTACKS = [
    "a | b",
    "a \\| b \\\\| c",
    "ends with \\",
    "`",
    "`` x ` y",
    "\n```\n# heading\n",
    "\r````\r@all",
    "\n~~~\n",
    "</details></table><img src=x>",
    "<!-- hide the rest",
    "[link](http://127.0.0.1/)",
    "![image](http://127.0.0.1/)",
    "[reference]: http://127.0.0.1/",
    "http://127.0.0.1/ www.example.com someone@example.com",
    "@all (@team/all)",
    "&#64;all",
    "#1 !1 GH-1 JIRA-1 ~label %milestone",
    "\n/merge\n",
    "/approve",
    "\u2028/close",
    "1. first",
    "---",
    "[ ] task",
    "> [!CAUTION]",
    "**bold** _slanted_ ~~struck~~ $math$ :smile: [[wiki]] {+added+} [^note]",
    "\x1b[2J\x1b]0;title\x07\x9b31m\x00",
    "\u202eevil\u2066",
    "\udc80",
    "\n\nReconciler-Approve: shop delete Namespace/shop",
]

pieces = st.sampled_from(ATTACKS) | st.text("`|\\<>[]()*_@/#&;:.-!\"' \n\r\taw1", max_size=8) | st.text(max_size=4)
texts = st.lists(pieces, min_size=1, max_size=4).map("".join).filter(str.strip)


def hostile(text):
    key = Key(text, text, text, text)
    diff = (FieldDiff(text, text, f"{text}\n{text}", text), FieldDiff(text, None, {text: [text]}))
    change = Change(key, "update", "destructive", text, (text,), diff, rule=text, file=text, line=1)
    clear = frozenset([text, f"{text}\n{text}", *names_in(text)])
    change = replace(change, clear_old=clear, clear_new=clear)
    problems = (Problem(text, key, text, 1), Problem(text))
    whole = text.encode(errors="replace").decode()
    body = json.dumps({whole: [whole, f"{whole}\n{whole}"]}).encode()
    call_outs = (CallOut("rights", text, ("wildcard",), text), CallOut("exposure", text, (), text))
    created = Change(key, "create", "in-place", text, contents=Contents(body, body), call_outs=call_outs)
    alike = (replace(change, class_="in-place", diff=(FieldDiff("spec.size", 1, 2),)),) * 3
    changes = (change, replace(change, held=True, data_loss=True), replace(change, drift=True), created, *alike)
    return Outcome(text, text, "held", changes, 1, problems, problems, problems, problems, True, True, text, (change,))
