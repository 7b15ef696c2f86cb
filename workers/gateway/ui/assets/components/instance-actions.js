import { link } from "../address.js";
import { post } from "../api.js";
import { html } from "../html.js";
import { Action, Field } from "./confirmation.js";

const IN_USE = ["booting", "idle", "busy"];

const ACTIONS = [
  {
    label: "Hold",
    applies: ({ state }) => IN_USE.includes(state),
    effect: "It is kept for debugging: it takes no new job, and does not time out. You pay for it meanwhile.",
    fields: html`<${Field} label="For how long, like 30m or never" name="duration" defaultValue="1h" required />`,
  },
  {
    label: "Release",
    applies: ({ state }) => state === "held",
    effect: "Its hold ends.",
  },
  {
    label: "Drain",
    applies: ({ state, draining }) => IN_USE.includes(state) && !draining,
    effect: "It finishes its jobs, takes no more, and is then torn down.",
  },
  {
    label: "Terminate",
    applies: ({ state }) => !state.startsWith("terminat"),
    effect:
      "It is torn down now. By default its jobs start again elsewhere, Celery tasks only with acks_late. " +
      "To stop a job for good, cancel it.",
    isDestructive: true,
  },
];

export function InstanceActions({ instance }) {
  return ACTIONS.filter(({ applies }) => applies(instance)).map((action) => {
    const perform = (values) => post(link(`instances/${instance.id}/${action.label.toLowerCase()}`, values));
    return html`<${Action} key=${action.label} question="${action.label} ${instance.id}?" perform=${perform} ...${action} />`;
  });
}
