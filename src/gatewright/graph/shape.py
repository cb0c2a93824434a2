"""`Shape` answers questions about a valid graph: where a result leads, who may change what, and what must pass."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from msgspec import Struct

from gatewright.graph import prose, topology
from gatewright.graph.document import Agent, Bar, CheckNode, Edge, Gate, Graph, Loop, Node, Predicate, StopNode
from gatewright.graph.predicate import read_predicate

CRITIC_VERDICTS = ("pass", "fail", "invalid-evidence")
REFUSAL = re.compile(r"(reject|deny|decline|refuse)\b|(no|fail)$", re.IGNORECASE)


class Check(Struct, frozen=True, omit_defaults=True):
    """A check is a command and when it passes.

    Its result on a tree serves every node and bar that asks for the same.
    """

    command: str
    predicate: Predicate = Predicate()
    is_hooks: bool = False
    patch: str | None = None  # the report that is applied first. Its result is then about that, and not about the work

    @property
    def label(self) -> str:
        if self.is_hooks:
            return "the commit hooks"
        return f"`{self.command}` with {self.patch}" if self.patch else f"`{self.command}`"


HOOKS = Check("commit hooks", is_hooks=True)


class Shape:
    def __init__(
        self,
        graph: Graph,
        test: str | None,
        commands: Collection[str],
        tracked: Collection[str],
        checks: Iterable[str] = (),
        named: Mapping[str, str] | None = None,
    ) -> None:
        """Derive the shape. `commands` and `tracked` are the real commands and the base's paths that the graph names.

        A task's own `checks` and the `named` ones of gatewright.toml are required whatever the graph says, like `test`.
        """
        self.graph = graph
        self.test = Check(test) if test else None
        # The checks of gatewright.toml, each with its name.
        self.configured_checks = {self.test: "test"} if self.test else {}
        for name, command in (named or {}).items():
            self.configured_checks.setdefault(Check(command), name)
        self.checks_outside_graph = list(dict.fromkeys([*self.configured_checks, *map(Check, checks)]))
        self.nodes: dict[str, Node] = {node.id: node for node in graph.nodes}
        self.edges = {edge.id: edge for edge in graph.edges}
        self.agents = {node.id: node for node in graph.nodes if isinstance(node, Agent)}
        self._editors = {name for name, node in self.agents.items() if node.edits}
        self.dispatched_agents = {name: node for name, node in self.agents.items() if node.is_dispatched}
        self.checks = {
            node.id: Check(node.check.run or "", read_predicate(node)[0], patch=node.gatewright.patch)
            for node in graph.nodes
            if isinstance(node, CheckNode)
        }
        self.outgoing: dict[str, list[Edge]] = {node: [] for node in self.nodes}
        for edge in graph.edges:
            self.outgoing[edge.source].append(edge)
        self.lead = next((node for node in self.agents.values() if node.runs_tasks), None)
        self.replans = self.lead is not None and any(edge.result == "replan" for edge in self.outgoing[self.lead.id])
        self._commands = commands
        self._tracked = tracked
        self._innermost_first = sorted(graph.loops, key=lambda loop: len(loop.members))
        self._loops: dict[str, list[Loop]] = {}
        for loop in self._innermost_first:
            for member in dict.fromkeys(loop.members):
                self._loops.setdefault(member, []).append(loop)
        self._feeders: dict[str, Collection[str]] = {}
        self._reports: dict[str, list[prose.Output]] = {}

    def edits(self, node: str) -> bool:
        return node in self._editors

    def is_irreversible(self, node: str) -> bool:
        return node in self.agents and bool(self.agents[node].irreversible)

    def can_fix(self, node: str) -> bool:
        """Return whether work may be sent back to the node: it edits files, and can safely run again."""
        return self.edits(node) and not self.is_irreversible(node)

    def is_success(self, node: str) -> bool:
        return isinstance(stop := self.nodes[node], StopNode) and stop.outcome == "success"

    def covers(self, scope: str, node: str, edges: Collection[str]) -> bool:
        """Return whether a policy of that scope applies to the node, when it is reached by these edges."""
        match scope.partition(":"):
            case "edge", _, edge:
                return edge in edges
            case "node", _, other:
                return other == node or any(self.edges[edge].source == other for edge in edges)
            case "loop", _, loop:
                return any(each.id == loop for each in self.loops_of(node))
        return True

    # Loops, innermost first

    def loops_of(self, node: str) -> list[Loop]:
        return self._loops.get(node, [])

    def loops_turned_by(self, edges: Collection[Edge]) -> list[Loop]:
        return [loop for loop in self._innermost_first if any(edge.id in loop.back for edge in edges)]

    def loops_inside(self, outer: str) -> list[Loop]:
        members = next(set(loop.members) for loop in self.graph.loops if loop.id == outer)
        return [loop for loop in self._innermost_first if set(loop.members) < members]

    def loops_around(self, inner: Loop) -> list[Loop]:
        return [loop for loop in self._innermost_first if set(inner.members) < set(loop.members)]

    def ways_in(self, node: str) -> tuple[str, ...]:
        return tuple(edge.id for edge in self.graph.edges if edge.to == node and not self.loops_turned_by([edge]))

    # Where results and answers lead, and where branches start and meet.

    def selected(self, node: str, result: str) -> list[Edge]:
        return [edge for edge in self.outgoing[node] if edge.result in (None, result)]

    def verdicts(self, node: Agent) -> tuple[str, ...]:
        labels = [edge.result for edge in self.outgoing[node.id] if edge.result]
        return tuple(dict.fromkeys([*(CRITIC_VERDICTS if node.is_critic else ()), *labels]))

    def needs_verdict(self, node: Agent) -> bool:
        """Return whether the agent must give a verdict. A critic must, and so must one whose way on depends on it."""
        results = {edge.result for edge in self.outgoing[node.id]}
        return node.is_critic or not (not results or None in results or (node.edits and "pass" in results))

    def options(self, gate: Gate) -> dict[str, str]:
        """Return the result of each answer: an edge's label if there is one, else `pass` for the first and `fail`
        after.
        """
        labels = {edge.result for edge in self.outgoing[gate.id]}
        yes = self.yes(gate)
        options = dict.fromkeys([yes, *gate.options])
        results = {option: option if option in labels else "pass" if option == yes else "fail" for option in options}
        # A person can always say no.
        if not any(result == "fail" or REFUSAL.match(option) for option, result in results.items()):
            results["reject"] = "reject" if "reject" in labels else "fail"
        return results

    def yes(self, gate: Gate) -> str:
        """Return the answer that approves: the gate's first option, unless that plainly says no."""
        return next((option for option in gate.options if not REFUSAL.match(option)), "approve")

    def refusals(self, gate: Gate) -> tuple[str, ...]:
        """Return the answers that turn the work down, wherever their edges lead."""
        return tuple(
            option for option, result in self.options(gate).items() if result == "fail" or REFUSAL.match(option)
        )

    @cached_property
    def jumps(self) -> list[tuple[str, str]]:
        """Return the ways that have no edge: from each member of a loop to the `then` of each of its stops."""
        stops = ((loop, stop) for loop in self.graph.loops for stop in loop.stops)
        return [(member, stop.then) for loop, stop in stops if stop.then for member in loop.members]

    def _onwards(self, node: str, result: str, blocks: Callable[[str], bool]) -> set[str]:
        """Return the nodes that this result can reach without passing one that blocks, or its own node again."""
        reached: set[str] = set()
        ahead = [edge.to for edge in self.selected(node, result)]
        while ahead:
            other = ahead.pop()
            if other not in reached and other != node and not blocks(other):
                reached.add(other)
                ahead += [edge.to for edge in self.outgoing[other]]
        return reached

    # Branches

    @cached_property
    def entries(self) -> list[str]:
        """Return the nodes at which a run starts. A lead node with no edges only describes the run."""
        leads = {node.id for node in self.agents.values() if node.role == "lead" and not self.outgoing[node.id]}
        return [node for node in topology.entries(self.graph) if node not in leads]

    def feeders(self, node: str) -> Collection[str]:
        """Return the nodes from which work can still come to it, without another round of a loop that it is in."""
        if node not in self._feeders:
            own = [*self.loops_of(node), *self._loops_through(node)]
            back = {edge for loop in own for edge in loop.back}
            ways = [(edge.to, edge.source) for edge in self.graph.edges if edge.id not in back]
            for loop in (loop for loop in self.graph.loops if loop not in own):
                ways += [(stop.then, member) for stop in loop.stops if stop.then for member in loop.members]
            self._feeders[node] = topology.reach(topology.grouped(ways), [node]).keys()
        return self._feeders[node]

    def _loops_through(self, node: str) -> list[Loop]:
        """Return the loops with a cycle that passes the node, whether or not they list it as a member."""
        back = topology.back_edges(self.graph)
        forward = [(edge.source, edge.to) for edge in self.graph.edges if edge.id not in back]
        after = topology.reach(topology.grouped(forward), [node])
        before = topology.reach(topology.grouped((to, source) for source, to in forward), [node])
        return self.loops_turned_by(
            [e for e in map(self.edges.__getitem__, back) if e.source in after and e.to in before]
        )

    def spreads(self, edge: Edge) -> bool:
        """Return whether its target runs once for each item that its source lists."""
        return edge.concurrency is not None and edge.to in self.dispatched_agents

    def fans_out(self, node: str) -> bool:
        return any(map(self.spreads, self.outgoing[node]))

    # Which paths each agent may change, and which of its outputs are reports.

    def owned(self, node: str) -> list[str]:
        return list(filter(None, map(prose.owned_path, self.agents[node].owns)))

    def reserved_from(self, node: str) -> list[str]:
        return [path for other in self.agents for path in self.owned(other) if path not in self.owned(node)]

    def owned_paths(self, node: str) -> list[str]:
        """Return all that it may change, or nothing if its `owns` cannot be read as that: a bare word may be just a
        name.
        """
        agent, owned = self.agents[node], self.owned(node)
        outputs = [output.name.rstrip("/") for output in self.outputs(agent)]
        paths = [path for path in owned if re.search(r"[/.*]", path) or path in self._tracked or path in outputs]
        paths += [path for path in owned if path not in paths and f"{path}/" in agent.owns]
        return list(dict.fromkeys([*owned, *outputs])) if agent.owns and len(paths) == len(agent.owns) else []

    def outputs(self, node: Agent) -> list[prose.Output]:
        return [output for text in node.outputs for output in prose.outputs_in(text)]

    def reports(self, node: Agent) -> list[prose.Output]:
        """Return the outputs that are kept with the run instead of being part of the change."""
        if node.id not in self._reports:
            self._reports[node.id] = [each for each in self.outputs(node) if not node.edits or self._is_note(each.name)]
        return self._reports[node.id]

    def _is_note(self, name: str) -> bool:
        owned = any(name in self.owned(agent.id) for agent in self.agents.values() if agent.edits)
        return name.endswith(".md") and "/" not in name and name not in self._tracked and not owned

    # What each agent is shown, and what it hands on.

    def commands_in(self, texts: Iterable[str]) -> list[Check]:
        commands = dict.fromkeys(map(prose.command_in, texts))
        return [Check(command) for command in commands if command and command in self._commands]

    def bars(self, critic: str) -> list[Bar]:
        """Return the bars of the loops that the critic's verdict can turn.

        An outer loop's is for whoever judges the whole.
        """
        turned = self.loops_turned_by(self.outgoing[critic])
        bars = [[loop.bar for loop in loops if loop.bar] for loops in (turned, self.loops_of(critic))]
        return bars[0] or bars[1][:1]

    def material(self, node: Agent, edges: Iterable[str]) -> list[str]:
        """Return the prose that says what this agent may look at, when it is reached by these edges."""
        evidence = [text for edge in edges for text in self.edges[edge].evidence]
        loops = self.loops_of(node.id) if node.is_critic else []
        bars = [ref for loop in loops for ref in prose.inspected(loop)]
        setters = [self.agents.get(loop.bar.answer_key_from or "") for loop in loops if loop.bar]
        answer_keys = [output.name for setter in setters if setter for output in self.outputs(setter)]
        return list(dict.fromkeys([*node.inputs, *evidence, *bars, *answer_keys]))

    def required_evidence(self, edges: Iterable[str]) -> list[str]:
        """Return the files that an `evidence-required` policy wants on these edges."""
        scopes = [policy.scope for policy in self.graph.policies if policy.kind == "evidence-required"]
        covered = [self.edges[e] for e in edges if any(self.covers(scope, self.edges[e].to, [e]) for scope in scopes)]
        return list(filter(None, (prose.path_in(text) for edge in covered for text in edge.evidence)))

    def passed_on(self, node: str) -> list[str]:
        """Return the files that its outgoing edges name as evidence."""
        evidence = [text for edge in self.outgoing[node] for text in edge.evidence]
        return list(dict.fromkeys(filter(None, map(prose.path_in, evidence))))

    # The checks, reviews and gates that guard success.

    def is_required(self, check_node: str) -> bool:
        """Return whether failing this check means that the work is wrong. Other checks only choose a way."""
        return check_node in self._required_nodes

    @cached_property
    def _required_nodes(self) -> set[str]:
        return set(filter(self._means_wrong_work, self.checks))

    def _means_wrong_work(self, check_node: str) -> bool:
        if self.checks[check_node].patch:
            return False
        fellows = {member for loop in self.loops_of(check_node) for member in loop.members if member in self.agents}
        on_fail = [edge.to for edge in self.outgoing[check_node] if edge.result == "fail"]
        return not on_fail or bool(fellows.intersection(on_fail))

    def runs_the_tests(self, check: Check) -> bool:
        """Return whether the check is `test`, or the graph says that it is of the kind `tests`."""
        nodes = (self.nodes[node] for node, each in self.checks.items() if each == check)
        return check == self.test or any(isinstance(node, CheckNode) and node.check.kind == "tests" for node in nodes)

    def bar_checks(self, node: str) -> list[Check]:
        """Return the commands that must exit 0 before this critic's pass counts."""
        return self._bar_checks(self.loops_of(node))

    def _bar_checks(self, loops: Iterable[Loop]) -> list[Check]:
        routing = {check.command for node, check in self.checks.items() if not (check.patch or self.is_required(node))}
        named = self.commands_in(ref for loop in loops for ref in prose.inspected(loop))
        return [check for check in named if check.command not in routing]

    def required_checks(self, before: Gate | None = None) -> list[Check]:
        """Return the checks that must pass, in order. Those behind the gate `before` wait for its approval."""
        if before is None:
            return self._required_checks
        waiting = {self.checks[node] for node in self._behind(before) if node in self.checks} - {self.test}
        return [check for check in self._required_checks if check not in waiting]

    def required_reviews(self, before: Gate | None = None) -> list[str]:
        behind = self._behind(before) if before else ()
        return [critic for critic in self._required_reviews if critic not in behind]

    @cached_property
    def _required_checks(self) -> list[Check]:
        nodes = [check for node, check in self.checks.items() if self.is_required(node)]
        return list(dict.fromkeys([*self.checks_outside_graph, *self._bar_checks(self.graph.loops), *nodes]))

    @cached_property
    def _required_reviews(self) -> list[str]:
        return [
            node.id
            for node in self.dispatched_agents.values()
            if node.is_critic and [v for v in self.verdicts(node) if self._succeeds(node.id, v, self.edits)] == ["pass"]
        ]

    @cached_property
    def landing_gates(self) -> list[str]:
        """Return the gates at which approving lands the work."""
        return self._gates_to_success(
            lambda node: node in self.agents and (self.agents[node].role != "lead" or self.edits(node))
        )

    @cached_property
    def last_gates(self) -> list[str]:
        """Return the gates after which nobody edits. Such a gate opens only on work that has passed."""
        return self._gates_to_success(self.can_fix)

    def _gates_to_success(self, blocks: Callable[[str], bool]) -> list[str]:
        gates = [node for node in self.graph.nodes if isinstance(node, Gate)]
        return [gate.id for gate in gates if self._succeeds(gate.id, self.options(gate)[self.yes(gate)], blocks)]

    def _behind(self, gate: Gate) -> set[str]:
        return self._onwards(gate.id, self.options(gate)[self.yes(gate)], self.can_fix)

    def _succeeds(self, node: str, result: str, blocks: Callable[[str], bool]) -> bool:
        return any(map(self.is_success, self._onwards(node, result, blocks)))

    # Who writes a program's plan, and who sees it before its tasks start.

    @cached_property
    def plan(self) -> str | None:
        """Return the report from which the lead takes its tasks."""
        return tasks if self.lead and isinstance(tasks := self.lead.gatewright.tasks, str) else None

    @cached_property
    def planners(self) -> list[str]:
        """Return the nodes that have to write the plan."""
        plan = prose.Output(self.plan or "", mandatory=True)
        return [name for name, node in self.agents.items() if node.role != "lead" and plan in self.reports(node)]

    @cached_property
    def planning(self) -> Collection[str]:
        """Return the nodes at which there may be a plan that has yet to reach the lead."""
        ways = ((edge.source, edge.to) for edge in self.graph.edges if not (self.lead and edge.to == self.lead.id))
        return topology.reach(topology.grouped(ways), self.planners).keys()

    def starts_tasks(self, gate: Gate) -> bool:
        """Return whether approving leads to the lead with the plan as it is."""
        onwards = self._onwards(gate.id, self.options(gate)[self.yes(gate)], self.planners.__contains__)
        return gate.id in self.planning and self.lead is not None and self.lead.id in onwards

    def unread_planners(self) -> list[str]:
        """Return the nodes whose plan can reach the lead without a person having seen its tasks and agreed."""
        if not (self.lead and self.plan):
            return []
        ways = [*((edge.source, edge.to) for edge in self.graph.edges if not self._approves_plan(edge)), *self.jumps]
        before_lead = topology.reach(topology.grouped((to, source) for source, to in ways), [self.lead.id])
        writers = [
            name
            for name, node in self.dispatched_agents.items()
            if self.plan in (out.name for out in self.outputs(node))
        ]
        writers += [name for name in self.checks if self.plan in self.passed_on(name)]
        return [name for name in writers if name in before_lead]

    def _approves_plan(self, edge: Edge) -> bool:
        """Return whether taking this edge shows that a person has agreed.

        An edge that a refusal takes too is no approval.
        """
        gate = self.nodes[edge.source]
        if not (isinstance(gate, Gate) and self.starts_tasks(gate)):
            return False
        return not any(edge in self.selected(gate.id, self.options(gate)[option]) for option in self.refusals(gate))
