// Plays byte streams into xterm.js and prints the state that each leaves, so that tests can judge
// ptyhost by an emulator that is not its own.
//
// stdin:  [{"cols": 80, "rows": 24, "steps": [{"write": "<base64>"}, {"resize": [40, 10]}]}, ...]
// stdout: one state a case, in an array. Two terminals are alike if their states are equal.

import { text } from "node:stream/consumers";
import unicode11 from "@xterm/addon-unicode11";
import headless from "@xterm/headless";

/**
 * @typedef {{write: string} | {resize: [number, number]}} Step
 * @typedef {{cols: number, rows: number, scrollback?: number, steps: Step[]}} Case
 * @typedef {import("@xterm/headless").Terminal} Terminal
 * @typedef {import("@xterm/headless").IBuffer} Screen
 * @typedef {import("@xterm/headless").IBufferLine} Line
 * @typedef {import("@xterm/headless").IBufferCell} Cell
 */

const FLAGS = /** @type {const} */ ([
  "isBold",
  "isDim",
  "isItalic",
  "isBlink",
  "isInverse",
  "isInvisible",
  "isStrikethrough",
  "isOverline",
]);

/**
 * The public API leaves out links, underline shapes, margins and more. package.json pins the
 * version because this reaches past it.
 * @param {object} value
 * @returns {any}
 */
const inside = (value) => value;

/**
 * The address of each link in the case being played. xterm.js forgets one with its first line.
 * @type {Map<number, string>}
 */
const addresses = new Map();

/**
 * The style of a cell or of the pen, as words; empty if plain.
 * @param {Cell} cell
 * @param {boolean} erased Only the background of an erased cell shows.
 */
function style(cell, erased) {
  /** @type {string[]} */
  const words = [];
  /** @type {(name: string, mode: number, value: number) => void} */
  const color = (name, mode, value) => {
    const kind = ["", "named", "indexed", "rgb"][mode >> 24];
    if (kind) words.push(`${name}=${kind}:${kind === "rgb" ? value.toString(16) : value}`);
  };
  color("bg", cell.getBgColorMode(), cell.getBgColor());
  if (erased) return words.join(" ");
  color("fg", cell.getFgColorMode(), cell.getFgColor());
  words.push(...FLAGS.filter((flag) => cell[flag]()).map((flag) => flag.slice(2).toLowerCase()));
  const { extended } = inside(cell);
  const link = inside(cell).hasExtendedAttrs() && extended.urlId;
  if (link) {
    words.push(`link=${addresses.get(link)}`);
  } else if (cell.isUnderline()) {
    words.push(`underline=${inside(cell).getUnderlineStyle()}`);
    color("ul", inside(cell).getUnderlineColorMode(), inside(cell).getUnderlineColor());
  }
  if (inside(cell).isProtected()) words.push("protected");
  return words.join(" ");
}

/**
 * A row: its text, whether it continues the one above, and `[column, text, style]` for each run of
 * cells in one style. An erased cell reads as a space.
 * @param {Terminal} terminal
 * @param {Line} line
 */
function row(terminal, line) {
  /** @type {[number, string, string][]} */
  const runs = [];
  for (let x = 0; x < terminal.cols; x++) {
    const cell = line.getCell(x);
    if (!cell || (x > 0 && line.getCell(x - 1)?.getWidth() === 2)) continue;
    const chars = cell.getChars() || " ";
    const looks = style(cell, chars === " " && !cell.isInverse() && !cell.isUnderline());
    const last = runs.at(-1);
    if (last?.[2] === looks) last[1] += chars;
    else runs.push([x, chars, looks]);
  }
  const text = runs.map((run) => run[1]).join("");
  return { text: text.replace(/ +$/, ""), wrapped: line.isWrapped, runs };
}

/**
 * @param {Terminal} terminal
 * @param {Screen} screen
 */
function buffer(terminal, screen) {
  const rows = [];
  for (let y = 0; y < screen.length; y++) {
    const line = screen.getLine(y);
    if (line) rows.push(row(terminal, line));
  }
  const { scrollTop, scrollBottom, tabs } = inside(screen)._buffer;
  return {
    scrollback: rows.slice(0, screen.baseY),
    rows: rows.slice(screen.baseY),
    margins: [scrollTop, scrollBottom],
    tabs: [...Array(terminal.cols - 1).keys()].filter((x) => x > 0 && tabs[x]),
  };
}

/**
 * Follows the keyboard protocols, which this version of xterm.js does not have.
 * @param {Terminal} terminal
 */
function followKeyboard(terminal) {
  const keyboard = { modifyOtherKeys: 0, kitty: { normal: [0], alternate: [0] } };
  /** @type {(prefix: string, final: string, act: (a: number, b: number, stack: number[]) => void) => void} */
  const on = (prefix, final, act) =>
    terminal.parser.registerCsiHandler({ prefix, final }, ([a, b]) => {
      act(Number(a ?? 0), Number(b ?? 0), keyboard.kitty[terminal.buffer.active.type]);
      return true;
    });
  on(">", "m", (resource, level) => {
    if (resource === 4 || resource === 0) keyboard.modifyOtherKeys = level;
  });
  on(">", "u", (flags, _, stack) => stack.push(flags));
  on("<", "u", (count, _, stack) => {
    stack.splice(-(count || 1));
    if (stack.length === 0) stack.push(0);
  });
  on("=", "u", (flags, how, stack) => {
    const old = stack.pop() ?? 0;
    stack.push(how === 2 ? old | flags : how === 3 ? old & ~flags : flags);
  });
  terminal.parser.registerCsiHandler({ intermediates: "!", final: "p" }, () => {
    keyboard.modifyOtherKeys = 0;
    return false;
  });
  terminal.parser.registerEscHandler({ final: "c" }, () => {
    Object.assign(keyboard, { modifyOtherKeys: 0, kitty: { normal: [0], alternate: [0] } });
    return false;
  });
  return keyboard;
}

/** @param {Case} test */
function play({ cols, rows, scrollback = 10000, steps }) {
  const terminal = new headless.Terminal({
    cols,
    rows,
    scrollback,
    allowProposedApi: true,
    logLevel: "off",
    windowOptions: { pushTitle: true, popTitle: true },
  });
  terminal.loadAddon(new unicode11.Unicode11Addon());
  terminal.unicode.activeVersion = "11";
  const keyboard = followKeyboard(terminal);
  const events = { replies: "", bells: 0 };
  let title = "";
  terminal.onTitleChange((changed) => (title = changed));
  terminal.onData((reply) => (events.replies += reply));
  terminal.onBell(() => events.bells++);

  const core = inside(terminal)._core;
  const register = core._oscLinkService.registerLink.bind(core._oscLinkService);
  core._oscLinkService.registerLink = (/** @type {{uri: string}} */ link) => {
    const id = register(link);
    addresses.set(id, link.uri);
    return id;
  };
  for (const step of steps) {
    // The public `write` waits for a timer each time, which would be most of a test's run.
    if ("write" in step) core._inputHandler.parse(Buffer.from(step.write, "base64"));
    else terminal.resize(...step.resize);
  }

  const { active, normal, alternate } = terminal.buffer;
  const { cursorStyle = null, cursorBlink = null } = core.coreService.decPrivateModes;
  const state = {
    active: active.type,
    normal: buffer(terminal, normal),
    alternate: active.type === "alternate" ? buffer(terminal, alternate) : null,
    // The column equals the width while a wrap is pending.
    cursor: {
      col: active.cursorX,
      row: active.cursorY,
      visible: !core.coreService.isCursorHidden,
      shape: cursorStyle,
      blinks: cursorBlink ?? terminal.options.cursorBlink,
    },
    pen: style(core._inputHandler.getAttrData(), false),
    modes: {
      ...terminal.modes,
      ...keyboard,
      newline: terminal.options.convertEol,
      mouseEncoding: core.coreMouseService.activeEncoding,
      lineDrawing: core._charsetService.charset?.q === "─",
    },
    title,
    // What happened, as against what is: a repaint repeats none of it.
    events,
  };
  terminal.dispose();
  return state;
}

/** @type {Case[]} */
const cases = JSON.parse(await text(process.stdin));
process.stdout.write(JSON.stringify(cases.map(play)));
