// What a definition can name: the account's agents, recipes, workflows, models and so on.
import { choiceField, fieldRow, helpText } from "./controls.js";
import { child } from "./data.js";
import { page } from "./draft.js";

/** @typedef {import("./draft.js").Place} Place */

export const targets = page.targets;

/** @returns {import("./controls.js").Choices} */
export const nameChoices = (list) => list.map(({ name }) => [name]);
export const findByName = (list, name) => list.find((target) => target.name === name);

const skillsOf = (agentName) => findByName(targets.agent, agentName)?.skills ?? [];

/**
 * The skill that an agent step or a tool names, or the agent's only skill if it names none.
 * @param {Place} place
 */
export function chosenSkill(place) {
  const skills = skillsOf(child(place.value, "agent"));
  const name = child(place.value, "skill");
  return name === undefined && skills.length === 1 ? skills[0] : findByName(skills, name);
}

/** @param {Place} place of an agent step or a tool */
export function agentAndSkillFields(place) {
  const agent = findByName(targets.agent, child(place.value, "agent"));
  function chooseAgent(name) {
    const skills = skillsOf(name);
    place.update({ agent: name, skill: skills.length === 1 ? skills[0].name : undefined });
  }
  return [
    fieldRow(
      choiceField(place.at("agent"), "Agent", nameChoices(targets.agent), {
        onChange: chooseAgent,
        help: !targets.agent.length && "No agent is registered yet.",
      }),
      choiceField(place.at("skill"), "Skill", [
        [undefined, "Let the agent choose"],
        ...nameChoices(agent?.skills ?? []),
      ]),
    ),
    helpText(chosenSkill(place)?.description ?? agent?.description),
  ];
}

const toolsOf = (serverName) => findByName(targets.mcp, serverName)?.tools ?? [];

/** @param {Place} place of an MCP step or a tool */
export const chosenTool = (place) =>
  findByName(toolsOf(child(place.value, "mcp")), child(place.value, "tool"));

/**
 * @param {Place} place of an MCP step or a tool
 * @param {{mayChooseAll?: boolean}} [options] a prompt may offer all of a server's tools
 */
export function serverAndToolFields(place, { mayChooseAll = false } = {}) {
  function chooseServer(name) {
    const tools = toolsOf(name);
    const firstChoice = tools.length === 1 ? tools[0].name : "";
    place.update({ mcp: name, tool: mayChooseAll ? undefined : firstChoice });
  }
  /** @type {import("./controls.js").Choices} */
  const allTools = mayChooseAll ? [[undefined, "All of them"]] : [];
  const tools = nameChoices(toolsOf(child(place.value, "mcp")));
  return [
    fieldRow(
      choiceField(place.at("mcp"), "MCP server", nameChoices(targets.mcp), {
        onChange: chooseServer,
        help: !targets.mcp.length && "No MCP server is registered yet.",
      }),
      choiceField(place.at("tool"), "Tool", [...allTools, ...tools]),
    ),
    helpText(chosenTool(place)?.description),
  ];
}

/** The values of `on_input`, each with its label. */
export const ON_INPUT_LABELS = {
  inbox: "Put the question in the inbox",
  caller: "Pass the question to the caller",
  fail: "Fail the step",
};
