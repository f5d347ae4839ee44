"use strict";
const table = document.getElementById("designs"), tip = document.getElementById("tip");
if (table) {
  const body = table.tBodies[0], rows = [...body.rows], heads = [...table.tHead.rows[0].cells];

  heads.forEach((head, column) => head.addEventListener("click", () => {
    const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    heads.forEach(other => other.removeAttribute("aria-sort"));
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    body.append(...rows.slice().sort((first, second) => {
      const a = first.cells[column], b = second.cells[column];
      return sign * (a.dataset.value ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent));
    }));
  }));

  // A group's id lists the table's rows that its marks stand for, in the order they were drawn.
  for (const group of document.querySelectorAll('g[id^="rows-"]')) {
    const numbers = group.id.split("-").slice(1);
    group.querySelectorAll("use, :scope > path").forEach((mark, k) => {
      const row = rows[mark.dataset.row = numbers[k]];
      mark.addEventListener("pointermove", event => {
        tip.textContent = heads.map((head, j) => `${head.textContent}: ${row.cells[j].textContent}`).join("\n");
        tip.hidden = false;
        tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8))}px`;
        tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8))}px`;
      });
      mark.addEventListener("pointerleave", () => { tip.hidden = true; });
      mark.addEventListener("click", () => {
        rows.forEach(other => other.classList.toggle("chosen", other === row));
        table.closest(".scroll").scrollTop = row.offsetTop - 120;
      });
    });
  }
}
