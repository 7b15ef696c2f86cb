import { go, jobLink } from "../address.js";
import { post } from "../api.js";
import { html } from "../html.js";
import { Action, Field, filledIn } from "./confirmation.js";

const cancel = (job) => ({
  label: "Cancel",
  confirm: "Cancel the job",
  isDestructive: true,
  question: `Cancel job ${job.id}?`,
  effect: "If it is running, its processes are stopped. Jobs that need it to succeed are cancelled too.",
  perform: () => post(`jobs/${job.id}/cancel`),
});

const rerun = (job) => ({
  label: "Rerun",
  question: `Rerun job ${job.id}?`,
  effect:
    "This submits a new job like it, and new jobs like those that it blocked. " +
    "Uploaded files stay as they were when first sent.",
  fields: html`
    <${Field} label="Memory" name="memory" placeholder="As before, or like 4Gi" />
    <${Field} label="CPU" name="cpu" placeholder="As before, or like 2" />
    <${Field} label="Timeout" name="timeout" placeholder="As before, or like 2h" />`,
  async perform(values) {
    const made = await post(`jobs/${job.id}/rerun`, filledIn(values));
    go(jobLink(made.id));
  },
});

export function JobActions({ job }) {
  if (!job.finished_at) return html`<${Action} ...${cancel(job)} />`;
  // Only its application can send a Celery task again.
  return !job.labels["celery.task_id"] && html`<${Action} ...${rerun(job)} />`;
}
