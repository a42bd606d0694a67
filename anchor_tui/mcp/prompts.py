"""`anchor-prompts`: the doctrine, templates and task specs."""

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult

from anchor_tui.engine.agent_api.delegation import planning_prompt, review_messages
from anchor_tui.engine.doctrine import library
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.registry import load_registry
from anchor_tui.engine.project import Project
from anchor_tui.engine.specs.tuner import preflight, tune
from anchor_tui.mcp.serving import (
    ASKS_MODELS,
    READS,
    MaskingServer,
    Text,
    explained,
    failure,
    progress,
)


def prompts_server(project: Project, registry_path: str | None) -> MCPServer:
    server = MaskingServer(
        "anchor-prompts", "The working rules, templates and task specs.", project
    )
    reads = server.tool(annotations=READS, structured_output=False)

    @reads
    def get_doctrine() -> str:
        """The working rules, ANCHOR.md."""
        with explained():
            return library.doctrine(project)

    @reads
    def get_system_prompt(model: str = "core") -> str | CallToolResult:
        """The prompt for core, qwen3, gemma3, mistral-small, deepseek-r1-distill or llama33."""
        try:
            return library.system_prompt(project, model)
        except AnchorError as error:
            return failure(str(error))

    @reads
    def get_template(name: str) -> str | CallToolResult:
        """A template: plan, task-spec, review, verification or handoff."""
        try:
            return library.template(project, name)
        except AnchorError as error:
            return failure(str(error))

    @server.tool(annotations=ASKS_MODELS, structured_output=False)
    async def tune_prompt(rough_task: Text, context: Context) -> str | CallToolResult:
        """Have a small model rewrite a rough task as a task spec."""
        try:
            async with progress(context) as tell:
                registry = load_registry(project, registry_path)
                return await tune(project, registry, rough_task, on_notice=tell)
        except AnchorError as error:
            with explained():
                blank = library.template(project, "task-spec")
            return failure(f"Fleet unavailable ({error}). Fill this in yourself:\n\n{blank}")

    @reads
    def preflight_check(task_spec: str) -> str:
        """Say whether a spec has every required section and no open TODO."""
        return preflight(task_spec).text

    @server.prompt()
    def plan_task(goal: str) -> str:
        """Plan a goal without carrying it out."""
        with explained(in_prompt=True):
            return planning_prompt(project, goal)

    @server.prompt()
    def critique_work(spec: str, work: str) -> str:
        """Review work against its spec."""
        with explained(in_prompt=True):
            return "\n\n".join(one.content for one in review_messages(project, spec, work))

    return server
