import { useRef, useState } from "preact/hooks";
import { html } from "../html.js";

/**
 * Each column has a `title`, a `cell` function, and a `kind`, which also places it when a phone shows a row as a
 * block: `first` and `state` share the first line, `long` has its own, and the rest are labelled with their titles.
 */
export function Table({ label, columns, rows, keyOf = (row) => row.id }) {
  const cells = (row) =>
    columns.map(({ title, cell, kind }) => html`<td class=${kind} data-title=${title}>${cell(row)}</td>`);
  return html`
    <table aria-label=${label}>
      <thead><tr>${columns.map(({ title, kind }) => html`<th scope="col" class=${kind}>${title}</th>`)}</tr></thead>
      <tbody>${rows.map((row, index) => html`<tr key=${keyOf(row, index)}>${cells(row)}</tr>`)}</tbody>
    </table>`;
}

/** A table whose rows come and go. While the keyboard is in it, they stay, so that the focus does. */
export function LiveTable({ rows, ...rest }) {
  const [isHeld, setHeld] = useState(false);
  const shown = useRef(rows);
  const fresh = new Map(rows.map((row) => [row.id, row]));
  shown.current = isHeld ? shown.current.map((row) => fresh.get(row.id) ?? row) : rows;
  const isBehind = rows.length !== shown.current.length || rows.some((row, index) => row !== shown.current[index]);
  const onFocusIn = (event) => setHeld(event.target.matches(":focus-visible"));
  const onFocusOut = (event) => setHeld(event.currentTarget.contains(event.relatedTarget));
  return html`
    <div onfocusin=${onFocusIn} onfocusout=${onFocusOut}>
      <${Table} rows=${shown.current} ...${rest} />
      <div role="status">
        ${isBehind && html`<p class="toast">The list has changed. Press Escape to see it as it is now.</p>`}
      </div>
    </div>`;
}
