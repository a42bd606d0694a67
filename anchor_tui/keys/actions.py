"""Every action, declared once. The keys, key bar, help, palette and docs are generated from this.

An action named `x` is the method `action_x` of the app, a page or the focused pane.
"""

from typing import NamedTuple

from anchor_tui.engine.plans import lanes

ANYWHERE, MOVING = "Anywhere", "Moving"
PAGES = BOARD, RUNS, REVIEW, FLEET, DEVICE = "Board", "Runs", "Review", "Fleet", "Device"
PLAN, PANES = "The selected plan", "Panes"
# The pages on which the actions of a place work, for a place that is not one page.
_SHARED = {ANYWHERE: PAGES, MOVING: PAGES, PLAN: (BOARD, RUNS, REVIEW), PANES: (BOARD, RUNS, FLEET)}

KEY_LABELS = {
    "escape": "Esc",
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "pageup": "PgUp",
    "pagedown": "PgDn",
    "comma": ",",
}
_WORKABLE = (*lanes.READY, lanes.IN_PROGRESS)
_QUEUED = (lanes.DRAFTS, *lanes.READY)


class Action(NamedTuple):
    place: str
    name: str  # also in the user's keys file
    keys: str  # characters or Textual's key names, with spaces between
    title: str  # in the palette and in help
    label: str = ""  # in the key bar, if it belongs there
    lanes: tuple[str, ...] | None = None  # offered only for a selected plan in one of these
    call: str = ""  # the Textual action string, for a method that takes an argument

    @property
    def shown_keys(self) -> list[str]:
        return [key_label(key) for key in self.keys.split()]

    @property
    def pages(self) -> tuple[str, ...]:
        return _SHARED.get(self.place, (self.place,))

    @property
    def target(self) -> str:
        owner = {ANYWHERE: "app", MOVING: "focused"}.get(self.place, "screen")
        return self.call if self.call.startswith("screen.") else f"{owner}.{self.call or self.name}"


def key_label(key: str) -> str:
    return KEY_LABELS.get(key) or (key if len(key) == 1 else key.title())


ACTIONS = (
    Action(BOARD, "review", "v", "Review the plan's work", "review", (lanes.REVIEW,)),
    Action(
        BOARD,
        "run",
        "r",
        "Run the plan, or retry it if it failed",
        "run",
        (*_WORKABLE, lanes.BLOCKED),
    ),
    Action(BOARD, "stop", "x", "Stop the run", "stop", (lanes.IN_PROGRESS,)),
    Action(
        BOARD,
        "decide",
        "a",
        "Answer the plan's question, or retry with advice",
        "answer",
        lanes.PARKED,
    ),
    Action(BOARD, "grant", "A", "Allow the files that the model asked for", "allow", lanes.PARKED),
    Action(BOARD, "stronger", "M", "Retry with a stronger model", "stronger", (lanes.BLOCKED,)),
    Action(BOARD, "open_turn", "o", "Open a turn of the run that is shown"),
    Action(BOARD, "details", "enter", "Show the plan's details", "details", lanes.LANES),
    Action(BOARD, "claim", "c", "Claim the plan to work on it yourself", "claim", lanes.READY),
    Action(BOARD, "park", "p", "Park the plan, with a reason", "park", lanes.PARK.sources),
    Action(BOARD, "give_back", "b", "Return the plan to Ready", "return", lanes.RETURN.sources),
    Action(BOARD, "move", "m", "Make the draft ready, or move the plan", "move", lanes.LANES),
    Action(
        BOARD,
        "mark",
        "space",
        "Mark the plan, to act on several",
        "mark",
        lanes.LANES,
    ),
    Action(BOARD, "revert", "X", "Revert the plan's landing", "revert", lanes.REVERT.sources),
    Action(BOARD, "undo", "u", "Undo my last move", "undo"),
    Action(BOARD, "edit", "e", "Edit the plan", "edit", lanes.LANES),
    Action(BOARD, "edit_file", "ctrl+e", "Edit the plan's file in $EDITOR", "", lanes.LANES),
    Action(BOARD, "new", "n", "Write a new plan", "new"),
    Action(BOARD, "raise_priority", "+ =", "Raise the priority", "priority", _QUEUED),
    Action(BOARD, "lower_priority", "-", "Lower the priority", "", _QUEUED),
    Action(BOARD, "earlier", "K", "Put the plan before the one above it", "earlier", _QUEUED),
    Action(BOARD, "later", "J", "Put the plan after the one below it", "later", _QUEUED),
    Action(BOARD, "new_from_idea", "N", "Have the planner write a draft from an idea"),
    Action(BOARD, "import_plans", "I", "Import drafts from files or issues"),
    Action(BOARD, "split", "S", "Have the planner split a spec into drafts"),
    Action(BOARD, "revise", "R", "Have the planner revise the draft", "", (lanes.DRAFTS,)),
    Action(BOARD, "graph", "w", "Show what waits on what, and the critical path"),
    Action(BOARD, "prospects", "f", "Show what can happen to the plan next", "", lanes.LANES),
    Action(BOARD, "clear_filter", "escape", "Clear the search, the zoom or the marks", "clear"),
    Action(BOARD, "parked", "P", "Show or hide Questions and Blocked"),
    Action(BOARD, "discard", "d", "Discard the plan, with a reason", "", lanes.LANES),
    Action(BOARD, "restore", "D", "Restore a discarded plan"),
    Action(BOARD, "copy_prompt", "y", "Copy the work prompt for an outside agent", "", _WORKABLE),
    Action(BOARD, "escalate", "", "Escalate: ask a person a question", "", lanes.PARK.sources),
    Action(BOARD, "unblock", "", "Unblock: file a prerequisite", "", lanes.OPEN_LANES),
    Action(BOARD, "deliver", "", "Deliver my work for review", "", lanes.DELIVER.sources),
    Action(BOARD, "recover", "", "Recover the stale plan as yours", "", (lanes.IN_PROGRESS,)),
    Action(RUNS, "stop_run", "x", "Stop the run", "stop"),
    Action(
        RUNS,
        "resume_run",
        "r",
        "Resume the run, or retry a failed one, with its first flags",
        "resume",
    ),
    Action(RUNS, "read_attempt", "enter", "Go to the trace, then read an attempt", "read"),
    Action(RUNS, "read_turn", "o", "Open a turn of the run", "turns"),
    Action(RUNS, "switch_trace", "t", "Switch between the log and the trace", "log/trace"),
    Action(RUNS, "leave", "escape", "Go back to the board"),
    Action(REVIEW, "rework", "t", "After a failed landing, choose a way on", "try again"),
    Action(REVIEW, "approve", "a", "Approve the commit shown, or the marked plans", "approve"),
    Action(
        REVIEW, "needs_work", "n", "Needs work: send it back with notes and comments", "needs work"
    ),
    Action(REVIEW, "mark_review", "space", "Mark the plan, to approve several together", "mark"),
    Action(REVIEW, "mark_stack", "A", "Mark its whole stack", "mark stack"),
    Action(REVIEW, "defer", "d", "Defer it, with a reason", "defer"),
    Action(REVIEW, "next_file", "]", "Go to the next file", "file"),
    Action(REVIEW, "previous_file", "[", "Go back a file, or to the evidence"),
    Action(REVIEW, "comment", "enter", "Comment on the line, edit a comment, or unfold", "comment"),
    Action(REVIEW, "select_lines", "v", "Select a range of lines to comment on", "range"),
    Action(REVIEW, "delete_comment", "x delete", "Delete the comment", "delete"),
    Action(REVIEW, "comment_on_file", "C", "Comment on any file, in the diff or not"),
    Action(REVIEW, "files", "f", "List the files, with their counts", "files"),
    Action(REVIEW, "check", "r", "Run its checks, and grade it", "check"),
    Action(REVIEW, "probe", "R", "Probe for hunks that no check notices, or stop", "probe"),
    Action(REVIEW, "edit_message", "m", "Edit the commit message", "message"),
    Action(REVIEW, "squash", "S", "Squash it into one commit, or keep its commits", "squash"),
    Action(REVIEW, "undo_landing", "u", "Revert a landing, and review it again", "revert"),
    Action(REVIEW, "critic", "c", "Ask the critic", "critic"),
    Action(REVIEW, "promote", "P", "Promote integration to mainline", "promote"),
    Action(REVIEW, "pull_request", "o", "Push it and open a pull request", "pull request"),
    Action(REVIEW, "read_on", "ctrl+f", "Read on, a page at a time", "read on"),
    Action(REVIEW, "next_change", "}", "Go to the next change or comment", "change"),
    Action(REVIEW, "previous_change", "{", "Go to the previous change or comment"),
    Action(REVIEW, "next_match", ".", "Go to the search's next match", "next"),
    Action(REVIEW, "previous_match", "comma", "Go to its previous match", "previous"),
    Action(REVIEW, "more_context", "+ =", "Show more lines around each change", "context"),
    Action(REVIEW, "less_context", "-", "Show fewer of them"),
    Action(REVIEW, "whitespace", "w", "Hide or show changes of whitespace", "whitespace"),
    Action(REVIEW, "side_by_side", "|", "Switch between side by side and one column", "layout"),
    Action(REVIEW, "since_last_look", "L", "Show only what changed since my last look, or all"),
    Action(REVIEW, "edit_line", "e", "Open the file at this line in $EDITOR", "editor"),
    Action(REVIEW, "pager", "p", "Open the whole diff in git's pager", "pager"),
    Action(REVIEW, "widen", "z", "Zoom: hide or show the queue", "zoom"),
    Action(REVIEW, "leave", "escape", "Clear the marks, or go back to the board"),
    Action(PLAN, "say", "i", "Send a message to the plan's run", "message"),
    Action(PLAN, "take_over", "O", "Take over: pause the run and work on it yourself", "take over"),
    Action(PLAN, "hand_back", "H", "Hand back: check your work and go on from it", "hand back"),
    Action(PLAN, "shell", "s", "Open a shell in a worktree of the plan's branch", "shell"),
    Action(PLAN, "editor", "E", "Open $EDITOR in a worktree of the plan's branch"),
    Action(PLAN, "custom_command", ":", "Run one of your own commands on the plan"),
    Action(FLEET, "stop_bench", "x", "Stop the benchmark", "stop"),
    Action(FLEET, "add_endpoint", "a", "Add an endpoint", "add"),
    Action(FLEET, "discover", "s", "Look for model servers on this host's usual ports", "discover"),
    Action(FLEET, "edit_endpoint", "e", "Change the endpoint", "edit"),
    Action(FLEET, "drain_endpoint", "D", "Drain the endpoint, or stop draining it", "drain"),
    Action(FLEET, "switch_endpoint", "o", "Switch the endpoint off, or on again", "on/off"),
    Action(FLEET, "remove_endpoint", "d delete", "Remove the endpoint", "remove"),
    Action(FLEET, "sweep", "r", "Look again now, and retry refused keys", "refresh"),
    Action(FLEET, "bench", "b", "Benchmark the endpoints that are up", "bench"),
    Action(
        FLEET, "bench_history", "B", "Rank the fleet on this repository's past commits", "history"
    ),
    Action(FLEET, "switch_scores", "f", "Switch between fitness and benchmark", "scores"),
    Action(FLEET, "leave", "escape", "Go back to the board"),
    Action(DEVICE, "next_step", "enter", "Go on to the wizard's next step", "next"),
    Action(DEVICE, "register", "w", "Write the stanza and send a test request", "write and test"),
    Action(DEVICE, "start_server", "r", "Start the server, detached", "start"),
    Action(DEVICE, "stop_server", "x", "Stop a server that the wizard started", "stop server"),
    Action(DEVICE, "previous_step", "escape", "Go back a step", "back"),
    Action(DEVICE, "type_machine", "t", "Type in another machine", "type a machine"),
    Action(DEVICE, "open_model", "o", "Open a GGUF file or a config.json", "open a file"),
    Action(
        DEVICE,
        "double_context",
        "+ =",
        "Double the context",
        "more context",
        call="scale_context(2)",
    ),
    Action(DEVICE, "halve_context", "-", "Halve the context", "less", call="scale_context(0.5)"),
    Action(DEVICE, "set_context", "c", "Type the context, across all slots", call="ask('context')"),
    Action(
        DEVICE, "set_slots", "s", "Set the slots: how many requests at once", call="ask('slots')"
    ),
    Action(DEVICE, "choose_quant", "z", "Choose the quantisation", call="pick('quant')"),
    Action(DEVICE, "choose_cache", "v", "Choose the cache's type", call="pick('kv_type')"),
    Action(
        DEVICE, "choose_server", "b", "Choose llama.cpp, Ollama, vLLM or MLX", call="pick('server')"
    ),
    Action(DEVICE, "copy", "y", "Copy the command, or the stanza", "copy"),
    Action(
        DEVICE,
        "set_address",
        "a",
        "Give the other machine's address",
        "address",
        call="ask('address')",
    ),
    Action(DEVICE, "set_port", "p", "Set the server's port", "port", call="ask('port')"),
    Action(DEVICE, "set_name", "n", "Name the endpoint", "name", call="ask('name')"),
    Action(PANES, "zoom", "z", "Zoom the pane that has the focus, or zoom out", "zoom"),
    Action(MOVING, "up", "up k", "Up"),
    Action(MOVING, "down", "down j", "Down"),
    Action(MOVING, "left", "left h", "Left"),
    Action(MOVING, "right", "right l", "Right"),
    Action(MOVING, "page_up", "pageup", "A page up"),
    Action(MOVING, "page_down", "pagedown", "A page down"),
    Action(MOVING, "top", "home g", "To the top"),
    Action(MOVING, "bottom", "end G", "To the bottom"),
    Action(ANYWHERE, "go_board", "1", "Go to the board", "board", call="page('board')"),
    Action(ANYWHERE, "go_runs", "2", "Go to the runs", "runs", call="page('runs')"),
    Action(ANYWHERE, "go_review", "3", "Go to the reviews", "review", call="page('review')"),
    Action(ANYWHERE, "go_fleet", "4", "Go to the fleet", "fleet", call="page('fleet')"),
    Action(ANYWHERE, "go_device", "5", "Go to the device wizard", "device", call="page('device')"),
    Action(ANYWHERE, "needs_you", "!", "Open the inbox: what needs you"),
    Action(ANYWHERE, "supervisor", "U", "Run all ready plans: start, pause or stop the supervisor"),
    Action(
        ANYWHERE,
        "filter",
        "/",
        "Search the list; on the board, plans' text too",
        "search",
        call="screen.filter",
    ),
    Action(ANYWHERE, "flows", "F", "Draw a flow: the lanes, a run, or your own"),
    Action(ANYWHERE, "focus_next", "tab", "Go to the next pane"),
    Action(ANYWHERE, "switch_theme", "T", "Switch between the light and dark themes"),
    Action(
        ANYWHERE, "allow_endpoints", "", "Allow endpoints and access that this project asks for"
    ),
    Action(ANYWHERE, "allow_notify", "", "Allow this project's notify command"),
    Action(ANYWHERE, "command_palette", "ctrl+p", "Search all actions"),
    Action(ANYWHERE, "help", "?", "Show all keys", "help"),
    Action(ANYWHERE, "quit", "q ctrl+c", "Quit; runs go on", "quit"),
)
