import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { link } from "../address.js";
import { get, request } from "../api.js";
import { html } from "../html.js";
import { repeat } from "../polling.js";
import { Terminal } from "../terminal.js";
import { Card } from "./card.js";
import { Choice } from "./filters.js";

const TAIL_BYTES = 256 * 1024;
const MOST_PAGES_AT_ONCE = 20;
const STREAMS = [
  ["", "Both streams"],
  ["stdout", "stdout"],
  ["stderr", "stderr"],
];

const fromBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

/** The end of what is kept, or with an `offset` what came after that. `hasMore` says that more may wait. */
async function read(id, { attempt, stream, offset }) {
  if (offset === undefined) {
    const { body, headers } = await request(link(`v1/jobs/${id}/logs`, { attempt, stream, tail: TAIL_BYTES }));
    return {
      pieces: [body],
      offset: headers.get("Ebbtide-Offset"),
      isCut: body.byteLength === TAIL_BYTES,
      hasMore: true,
    };
  }
  const page = await get(`jobs/${id}/output`, { attempt, offset });
  const wanted = page.output.filter((piece) => !stream || [stream, "gap"].includes(piece.stream));
  const hasMore = page.output.length > 0;
  const isOver = !hasMore && (page.finished || page.attempts > attempt);
  return { pieces: wanted.map((piece) => fromBase64(piece.data)), offset: page.offset, hasMore, isOver };
}

/** Keeps writing an attempt's output into `element`, which scrolls along unless the user has scrolled up. */
function follow(element, id, which, report) {
  const terminal = new Terminal(element);
  let state = {};
  return repeat(async (isStopped) => {
    try {
      for (let pages = 0; pages < MOST_PAGES_AT_ONCE; pages++) {
        const { pieces, offset, isCut, hasMore, isOver } = await read(id, { ...which, offset: state.offset });
        if (isStopped()) break;
        const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 30;
        terminal.write(pieces);
        if (isAtEnd && hasMore) element.scrollTop = element.scrollHeight;
        state = { offset, isOver, isEmpty: !element.firstChild, isCut: state.isCut || isCut || terminal.isCut };
        report(state);
        if (!hasMore) break;
      }
      return !state.isOver;
    } catch (error) {
      report({ ...state, error });
      return !error.refused;
    }
  }, 1000);
}

function Screen({ id, attempt, stream }) {
  const element = useRef();
  const [{ offset, isOver, isEmpty, isCut, error }, report] = useState({});
  const isRead = offset !== undefined;
  useLayoutEffect(() => follow(element.current, id, { attempt, stream }, report), [id, attempt, stream]);
  return html`
    ${isCut && html`<p class="note">This shows only the end. The download has all that is kept.</p>`}
    ${error && html`<p class="note">${isRead ? "There may be more." : "It cannot be read."} ${error.message}</p>`}
    ${!isRead && !error && html`<p class="note loading">Loading…</p>`}
    ${isEmpty && !error && html`<p class="note">${isOver ? "It printed nothing." : "It has printed nothing yet."}</p>`}
    <div ref=${element} class="terminal" role="log" aria-live="off" aria-label="Log" tabindex="0" />`;
}

export function Output({ job, attempt, stream }) {
  const whole = link(`v1/jobs/${job.id}/logs`, { attempt, stream });
  const tools = html`
    <div class="actions">
      <${Choice} name="stream" label="Stream" options=${STREAMS} />
      <a class="button" href=${whole} download="${job.id}-${attempt}.log">Download log</a>
    </div>`;
  return html`
    <${Card} title="Log of attempt ${attempt} of ${job.attempts}" kind="output" aside=${tools}>
      ${job.output_truncated && attempt === job.attempts && html`<p class="note">Not all of it was kept.</p>`}
      <${Screen} key="${job.id} ${attempt} ${stream}" id=${job.id} attempt=${attempt} stream=${stream} />
    <//>`;
}
