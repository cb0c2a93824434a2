"""This module writes the JSON Schema that an editor uses to complete, explain and check a graph file."""

from gatewright.graph.document import Graph
from gatewright.graph.schema import CEILINGS
from gatewright.graph.schema_errors import Schema, schema_of

KEPT = ("type", "enum", "pattern", "minimum", "maximum", "minLength", "minItems", "required", "description")
# Keys that mean the same in several types.
BY_KEY = {
    "id": "Lower-case letters, digits and hyphens. Unique in the whole document.",
    "name": "The name that people see.",
    "kind": "Which kind this is. It decides what the other keys are.",
    "description": "Prose for the reader. An agent is given its own node's.",
    "coupled": "Marks work that should not be split among parallel agents.",
    "gatewright": "Gatewright's own settings, which other tools ignore.",
    "then": "The node to go on at when this stop is due. Without it, a person is asked.",
    "summary": "What it is, in a sentence.",
    "patch": "The change, as any JSON.",
    "measure": "What is counted.",
    "note": "A remark for the reader.",
}
BY_TYPE = {
    "Graph": {
        "grooph": "The format's number.",
        "version": "The revision of this graph.",
        "goal": "What is to be done. Write {{task}} to take it from the command line.",
        "target": "The harness to use when neither the options nor gatewright.toml name one.",
        "constraints": "Prose that every agent is given. It sets no limit.",
        "adaptation": "How much a run may alter the graph. Gatewright never alters it.",
        "lineage": "The template that this graph was made from.",
        "template": "Makes the document a template, and describes it.",
        "nodes": "The steps: agents, checks, human gates, merges and stops.",
        "edges": "Where each result leads. Every edge that matches is followed.",
        "loops": "The cycles, each with the stops that end it.",
        "policies": "Rules that hold for the graph or a part of it.",
        "groups": "Sets of nodes, for drawing. They have no effect on a run.",
        "notes": "Notes from earlier runs.",
        "layout": "Where a drawing puts each node, by id.",
    },
    "Target": {"harness": 'Such as "claude-code" or "codex".'},
    "Constraints": {"budget": "What it may cost.", "time": "How long it may take.", "other": "Anything else."},
    "Lineage": {"pattern": "The template's id.", "from": "The template and its version, as <id>@<version>."},
    "Template": {
        "kind": "A graph runs alone. A fragment is inserted into one.",
        "title": "The name in a list of templates.",
        "whenToUse": "The work that it suits.",
        "notFor": "The work that it does not suit.",
        "profile": "How it compares with other templates.",
        "slots": "The {{slots}} that --set fills.",
        "tags": "Words to find it by.",
        "demo": "The path or URL of an example.",
        "credits": "Where its ideas came from.",
    },
    "Profile": {"cost": "What a run costs.", "speed": "How soon it ends.", "rigor": "How hard it looks at the work."},
    "Slot": {
        "key": "The name between the braces.",
        "ask": "The question that the value answers.",
        "example": "A sample value. It is not a default.",
    },
    "Credit": {"url": "Where to find it."},
    "Agent": {
        "by": "Who does the step. A run waits for a person.",
        "role": "A critic, judge or red-team gives a verdict and never edits. A lead is passed through.",
        "model": "Which model does the step.",
        "effort": "How hard the model thinks.",
        "brief": "What the step is for, and what it must not do.",
        "inputs": "What it is given: paths, reports, the diff, `output of CMD`, or prose.",
        "outputs": "What it hands in. A file written as NAME or `NAME: ...` is mandatory.",
        "allow": "Of read-files (the default), edit-files, write-outputs, run-commands, run-tests, web, spawn-agents.",
        "deny": "Capabilities that are withheld, even if they are allowed.",
        "owns": "Path prefixes that no other node may change.",
        "irreversible": "Actions with no undo, such as publish. Each attempt needs a person's yes.",
        "skills": "The harness's skills that are approved for the step. Others are not hidden.",
    },
    "AgentSettings": {
        "harness": "The harness for this node: claude, or a name from [harnesses] in gatewright.toml.",
        "role": "Another name for its role, for [roles] in gatewright.toml and for GATEWRIGHT_ROLE.",
        "contract": "The headings that its Markdown outputs must have: one list for all, or by file name.",
        "tasks": "Makes the lead run a program: the plan in this report, or with true the tasks that the run is given.",
    },
    "GraphSettings": {"contract": "The headings that a file must have, by its name, whichever agent writes it."},
    "Contract": {"sections": "Headings that it always needs.", "when": "Headings that it needs, by verdict."},
    "Custom": {"custom": "A name of your own."},
    "Model": {"tier": "How capable the model has to be.", "pin": "An exact model, by harness."},
    "Gate": {
        "prompt": "The question that the person is asked.",
        "options": "The answers. One selects the edge with its label; otherwise the first is pass and the rest fail.",
    },
    "CheckNode": {"check": "The command, and when it passes."},
    "CheckBody": {
        "kind": "What sort of check it is. An evidence check must also leave the files that its edges name.",
        "run": "A shell command, run in a clean copy of the work.",
        "pass": 'When it passes, such as "exit code 0". `validate` says which part is not enforced.',
        "threshold": 'The number that "the threshold" stands for in `pass`.',
    },
    "CheckSettings": {
        "pass": "Exactly when the check passes, in place of the prose. Every part that is given must hold.",
        "items": "Each printed line is an item. An edge with `concurrency` runs its target once for each.",
        "patch": "A report that is a patch. It is applied to the work for this check alone.",
    },
    "Predicate": {
        "exit": "The exit codes that pass.",
        "prints": "A regular expression that standard output must contain.",
        "never_prints": "A regular expression that standard output must not contain.",
        "at_least": "Standard output must be a number, and no smaller than this.",
        "at_most": "Standard output must be a number, and no larger than this.",
    },
    "Merge": {"merges": "Paths that several writers may own.", "strategy": "Prose. The work is merged as git does."},
    "StopNode": {"outcome": "How the run ends here."},
    "Edge": {
        "from": "The id of the node that it leaves.",
        "to": "The id of the node that it enters.",
        "when": 'The result that selects it. "always" matches every result, so it is no "else".',
        "isolation": "Whether the target starts a new conversation or continues one.",
        "concurrency": "Runs one copy of the target for each item that the source lists.",
        "retry": "Further attempts if the target crashes.",
        "evidence": "What the target may look at: paths, reports, the diff, `output of CMD`, or prose.",
        "approval": "A person must agree before it is followed. A refusal halts the run.",
        "label": "Text for drawings. It never routes.",
    },
    "Verdict": {"verdict": "An agent's label, or a gate's answer."},
    "Concurrency": {"max": "How many copies run at once."},
    "Retry": {"max": "How many further attempts."},
    "Loop": {
        "members": "The ids of the nodes that the cycle runs through.",
        "back": "The ids of the edges that start another round.",
        "mode": "Whether checks or judgment decide. A judgment loop needs a bar.",
        "bar": "What the loop's critics hold the work to.",
        "stops": "What ends the loop. The first that is due takes effect. The run's limits hold too.",
    },
    "Bar": {
        "inspects": "What a critic examines. An `output of CMD` is run, and must exit 0.",
        "acceptance": "The condition for passing. It has to be attainable.",
        "aspiration": "Something to aim for, which never fails a round.",
        "answerKeyFrom": "The id of the node whose output sets the standard.",
    },
    "Evidence": {"kind": "What sort of thing it is.", "ref": "A path, a report, the diff, `output of CMD`, or prose."},
    "MaxIterations": {"n": "How many passes through the loop are allowed."},
    "Budget": {"limit": "How much of it the loop may use."},
    "HumanStop": {"every": "Ask a person after this many passes.", "then": "The node to go on at after the answer."},
    "DiminishingReturns": {
        "rounds": "How many rounds in a row may bring no progress.",
        "metric": "What the deciding agent's score measures. Higher is better.",
        "threshold": "Progress is a score that rises by more than this.",
    },
    "EvidenceInvalid": {"rounds": "How many rounds may have evidence that a critic cannot read."},
    "Policy": {
        "kind": "Which rule. A custom one is not enforced.",
        "scope": '"graph", "node:<id>", "edge:<id>" or "loop:<id>".',
        "params": "Its settings. concurrency-cap needs max.",
    },
    "Group": {
        "members": "The ids of its nodes and inner groups.",
        "from": "The template that it is a copy of, as <id>@<version>.",
        "with": "The slot values that the copy was made with.",
    },
    "RunNote": {
        "run": "The id of the run.",
        "at": "What the note is about.",
        "started": "When it started, in ISO form.",
        "ended": "When it ended, in ISO form.",
        "outcome": "Such as pass, fail or halt.",
        "verdict": "The critic's label.",
        "round": "The round, from 0.",
        "stop": "The kind of the stop that was due.",
        "evidence": "What was examined.",
        "cost": "What was spent.",
        "gaps": "Shortcomings that keep coming back.",
        "proposal": "A change to the graph that was suggested.",
        "amendment": "A change to the graph that was made.",
        "text": "A comment.",
    },
    "Cost": {"amount": "How much of it."},
    "Amendment": {"reason": "Why it was made."},
    "Position": {"x": "From the left.", "y": "From the top.", "w": "The width.", "h": "The height."},
}


def editor_schema() -> Schema:
    schema = _for_editors(schema_of(Graph))
    for key, ceiling in CEILINGS.items():
        schema["properties"][key]["maxItems"] = ceiling
    schema["properties"]["$schema"] = {"type": "string", "description": "Where an editor finds this schema."}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",  # the newest draft that every editor knows in full
        "title": "grooph format 0",
        "description": "Who builds, who checks, who decides and when to stop.",
        **schema,
    }


def _for_editors(schema: Schema) -> Schema:
    made = {keyword: schema[keyword] for keyword in KEPT if schema.get(keyword, []) != []}
    if schema.get("default") not in (None, "") and not isinstance(schema["default"], dict | list | tuple):
        made["default"] = schema["default"]
    if "properties" in schema:
        descriptions = BY_KEY | BY_TYPE.get(schema["title"], {})
        parts = schema["properties"].items()
        made["properties"] = {key: _for_editors(part) | {"description": descriptions[key]} for key, part in parts}
    if "anyOf" in schema:
        made["anyOf"] = [_for_editors(option) for option in schema["anyOf"]]
    if "not" in schema:
        made["propertyNames"] = schema["not"]["not"]["propertyNames"]
    for keyword in ("items", "additionalProperties"):
        if keyword in schema:
            made[keyword] = schema[keyword] and _for_editors(schema[keyword])
    return made
