// A frontend in miniature: it keeps an xterm.js terminal for each running session with a label,
// and prints a line of JSON whenever one of their screens changes.
//
//   node frontend.mjs app=demo

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import headless from "@xterm/headless";

/**
 * Runs ptyhost, and passes on each line that it prints.
 * @param {string[]} args
 * @param {(message: any) => void} onMessage
 * @returns {(message: object) => void} Sends it a message.
 */
function ptyhost(args, onMessage) {
  const child = spawn("ptyhost", ["--json", ...args], { stdio: ["pipe", "pipe", "inherit"] });
  createInterface(child.stdout).on("line", (line) => onMessage(JSON.parse(line)));
  child.stdin.on("error", () => {}); // It has exited, and its last message said why.
  return (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
}

/**
 * Connects a terminal to a session. The terminal takes the session's size.
 * @param {string} id
 * @param {import("@xterm/headless").Terminal} terminal
 */
function attach(id, terminal) {
  const send = ptyhost(["attach", id], ({ type, offset, cols, rows, first, last, ...rest }) => {
    const data = Buffer.from(rest.data ?? "", "base64");
    // xterm.js parses later than it is written to, so a resize must wait its turn.
    const resize = () => terminal.resize(cols, rows);
    if (type === "repaint") {
      if (first) terminal.write("\x18\x1bc\x1b[?25h\x1b[20l", resize);
      terminal.write(data, () => last && send({ type: "shown", offset }));
    } else if (type === "output") {
      terminal.write(data, () => send({ type: "shown", offset: offset + data.length }));
    } else if (type === "resized") {
      terminal.write("", resize);
    } else if (type === "error") {
      console.error(rest.error.message);
    }
  });
  let seq = 0;
  /** @type {(encoding: BufferEncoding) => (keys: string) => void} */
  const input = (encoding) => (keys) =>
    send({ type: "input", seq: ++seq, data: Buffer.from(keys, encoding).toString("base64") });
  terminal.onData(input("utf8"));
  terminal.onBinary(input("latin1"));
}

const attached = new Set();
ptyhost(["ls", "--watch", "--label", process.argv[2]], ({ id, name, state, error }) => {
  if (error) throw new Error(error.message);
  if (state !== "running" || attached.has(id)) return;
  attached.add(id);
  const terminal = new headless.Terminal({ allowProposedApi: true });
  terminal.onWriteParsed(() => {
    const screen = terminal.buffer.active;
    const row = (/** @type {number} */ y) => screen.getLine(screen.baseY + y)?.translateToString();
    const lines = Array.from({ length: terminal.rows }, (_, y) => row(y)?.trimEnd());
    console.log(JSON.stringify({ name, screen: lines.join("\n").trimEnd() }));
  });
  attach(id, terminal);
});
