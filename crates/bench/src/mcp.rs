//! A client of `ptyhost mcp`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::host::Bench;

pub struct Mcp {
    server: Child,
    answers: BufReader<ChildStdout>,
    calls: u64,
}

impl Mcp {
    pub fn start(bench: &Bench) -> Result<Mcp> {
        let mut server =
            bench.command(["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut mcp = Mcp {
            answers: BufReader::new(server.stdout.take().context("no stdout")?),
            server,
            calls: 0,
        };
        let client = json!({"name": "bench", "version": "1"});
        mcp.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        )?;
        mcp.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(mcp)
    }

    fn write(&mut self, message: Value) -> Result<()> {
        Ok(self
            .server
            .stdin
            .as_mut()
            .context("no stdin")?
            .write_all(format!("{message}\n").as_bytes())?)
    }

    fn request(&mut self, method: &str, params: Value) -> Result<()> {
        self.calls += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": params}),
        )?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let answer: Value = serde_json::from_str(&line)?;
        ensure!(answer["result"].is_object() && answer["result"]["isError"] != true, "{line}");
        Ok(())
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<()> {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
