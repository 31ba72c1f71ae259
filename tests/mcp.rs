//! The MCP server, driven by the official TypeScript SDK.

use crate::support::*;

struct Agent {
    client: Running,
    /// The server's pid, tools and instructions.
    greeting: Value,
}

impl Agent {
    fn new(world: &World, options: &[&str]) -> Agent {
        Agent::in_directory(world, "", options)
    }

    fn in_directory(world: &World, directory: &str, options: &[&str]) -> Agent {
        let mut node = world.program("node");
        node.current_dir(world.path(directory));
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/mcp.mjs")).args(options);
        let mut client = Running::start(node.stdin(std::process::Stdio::piped()));
        let greeting =
            client.lines_until("the SDK connects (npm ci in tests/node)", |_| true).remove(0);
        Agent { client, greeting }
    }

    fn begin(&mut self, name: &str, arguments: Value) {
        self.client.tell(json!({ "name": name, "arguments": arguments }));
    }

    #[track_caller]
    fn answer(&mut self, name: &str) -> Value {
        self.client.lines_until(name, |line| line["name"] == name).pop().unwrap()
    }

    #[track_caller]
    fn result(&mut self, name: &str, arguments: Value, is_error: bool) -> Value {
        self.begin(name, arguments);
        let answer = self.answer(name);
        let result = &answer["result"];
        assert_eq!(result["isError"], is_error, "{answer}");
        let text: Value =
            serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(text, result["structuredContent"]);
        text
    }

    #[track_caller]
    fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.result(name, arguments, false)
    }
}

#[track_caller]
fn says(value: &Value, words: &str) {
    assert!(value.as_str().is_some_and(|text| text.contains(words)), "no {words:?} in {value}");
}

#[test]
fn every_tool_and_argument_is_described() {
    let world = World::new();
    let agent = Agent::new(&world, &[]);
    let tools = agent.greeting["tools"].as_array().unwrap();
    let names: Vec<&str> = tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        ["exec", "start", "send", "wait", "logs", "commands", "screen", "list", "status", "kill"]
    );
    for tool in tools {
        let arguments = tool["inputSchema"]["properties"].as_object().unwrap();
        assert!(arguments.contains_key("session"));
        arguments.values().chain([tool]).for_each(|part| says(&part["description"], " "));
        assert!(arguments.values().all(|argument| argument["type"].is_string()), "{tool}");
        for refused in ["\"format\"", "null", "$ref", "anyOf"] {
            assert!(!tool["inputSchema"].to_string().contains(refused), "{tool}");
        }
    }
    says(&agent.greeting["instructions"], "never stops a job");
}

#[test]
fn a_script_is_run_collected_and_cancelled() {
    let world = World::new();
    let mut agent = Agent::new(&world, &[]);
    let first = agent.call(
        "exec",
        json!({"session": "sh", "script": "cd /; x=kept; printf 'a\\tb!\\377'; (exit 7)"}),
    );
    assert_eq!(
        pick(&first, "output code cwd new_shell note"),
        json!(["a\tb!\u{fffd}", 7, "/", true, null])
    );

    let script = "echo begun; echo >$T/begun; sleep 9999";
    let slow = agent.call("exec", json!({"session": "sh", "script": script, "timeout": 0.01}));
    says(&slow["note"], slow["id"].as_str().unwrap());
    world.await_file("begun");
    let again = agent.call("exec", json!({"session": "sh", "id": slow["id"], "timeout": "10ms"}));
    assert_eq!([&slow, &again].map(|part| part["output"].as_str().unwrap()).concat(), "begun\n");
    assert_eq!(pick(&again, "state code"), json!(["running", null]));
    assert_eq!(
        agent.result("exec", json!({"session": "sh", "script": "true"}), true)["error"]["code"],
        "busy"
    );
    let cancelled = agent.call("exec", json!({"session": "sh", "cancel": true}));
    assert_eq!(pick(&cancelled, "id state output"), json!([slow["id"], "cancelled", ""]));
    let whole = agent.call("exec", json!({"session": "sh", "id": slow["id"], "from": 0}));
    assert_eq!(whole["output"], "begun\n");
    says(&agent.call("exec", json!({"session": "sh", "cancel": true}))["note"], "no script");
    assert_eq!(
        agent.call("exec", json!({"session": "sh", "script": "echo $x"}))["output"],
        "kept\n"
    );
}

#[test]
fn a_terminal_is_started_driven_read_and_killed() {
    let world = World::new();
    let mut agent = Agent::new(&world, &["--label", "by=agent"]);
    let start = json!({"session": "py", "command": "python3 -q", "size": "60x10", "env": {"N": "6"}, "cwd": "/"});
    let id = agent.call("start", start)["id"].clone();
    assert_eq!(agent.call("wait", json!({"session": "py", "for": "^>>> $"}))["reason"], "match");
    let text = "import os; print(int(os.environ['N']) * 7, os.getcwd())";
    let sent = agent.call("send", json!({"session": "py", "text": text, "enter": true}));
    assert_eq!(agent.call("wait", json!({"session": "py", "input": true}))["reason"], "input");
    says(&agent.call("logs", json!({"session": "py", "from": sent["offset"]}))["text"], "\n42 /\n");
    let screen = agent.call("screen", json!({"session": "py"}));
    says(&screen["text"], "\n42 /\n>>>");
    assert_eq!(pick(&screen, "cols rows"), json!([60, 10]));
    assert_eq!(agent.call("status", json!({"session": "py"}))["activity"], "waiting");
    assert_eq!(agent.call("list", json!({"labels": {"by": "agent"}}))["sessions"][0]["id"], id);

    agent.call("send", json!({"session": "py", "keys": ["C-c"]}));
    assert_eq!(
        agent.call("wait", json!({"session": "py", "for": "Keyb\\w+"}))["match"],
        "KeyboardInterrupt"
    );
    assert_eq!(
        agent.result("kill", json!({"session": "py", "if_idle": true}), true)["error"]["code"],
        "not-idle"
    );
    let killed = agent.call("kill", json!({"session": "py", "reason": "done"}));
    assert_eq!(pick(&killed["exit"], "cause reason"), json!(["killed", "done"]));
}

#[test]
fn replies_are_bounded_and_say_how_to_get_the_rest() {
    let world = World::new();
    let mut agent = Agent::new(&world, &[]);
    let whole: String = (1..=20_000).map(|number| format!("{number}\n")).collect();
    let cut = agent.call("exec", json!({"session": "sh", "script": "seq 20000"}));
    let omitted = whole.len() - 16_384;
    let (head, tail) = (&whole[..8192], &whole[8192 + omitted..]);
    assert_eq!(cut["output"], format!("{head}\n[{omitted} bytes left out]\n{tail}"));
    says(&cut["note"], &format!("from offset {}", cut["omitted"]["from"]));

    let (mut read, mut page) = (String::new(), json!({"next": cut["from"], "note": ""}));
    while !page["note"].is_null() {
        page = agent.call("logs", json!({"session": "sh", "from": page["next"]}));
        assert!(page["text"].as_str().unwrap().len() <= 16_384);
        read += page["text"].as_str().unwrap();
    }
    assert_eq!(read, whole);

    let screen = agent.call("screen", json!({"session": "sh", "history": 5000, "max_bytes": 1000}));
    assert!(screen["text"].as_str().unwrap().len() <= 1000);
    says(&screen["text"], "20000");
    says(&screen["note"], "lines were left out");

    let command = format!("printf '\\033[900Cx\\n%.0s' $(seq 900) # {}", "long ".repeat(9000));
    agent.call("start", json!({"session": "wide", "command": command}));
    assert_eq!(agent.call("wait", json!({"session": "wide"}))["exit"]["code"], 0);
    for (tool, note) in [("logs", "more bytes follow"), ("status", "cut short: command")] {
        let reply = agent.call(tool, json!({"session": "wide"}));
        assert!(reply.to_string().len() < 20_000);
        says(&reply["note"], note);
    }
}

#[test]
fn a_long_list_comes_in_pages_with_the_running_first() {
    let world = World::new();
    world.start("oldest", FOREVER);
    world.sh("for _ in $(seq 52); do ptyhost run -- true; done").ok();
    let mut agent = Agent::new(&world, &[]);
    let first = agent.call("list", json!({}));
    assert_eq!(first["sessions"][0]["name"], "oldest");
    says(&first["note"], "3 more: list with skip 50");
    assert_eq!(agent.call("list", json!({"skip": 50}))["sessions"].as_array().unwrap().len(), 3);
}

#[test]
fn a_bad_argument_gets_an_error_that_names_it() {
    let world = World::new();
    world.start("s", FOREVER);
    let mut agent = Agent::new(&world, &[]);
    for (tool, arguments, named) in [
        ("exec", json!({"script": "true"}), "`session`"),
        ("exec", json!({"session": "x", "command": "true"}), "`command`"),
        ("exec", json!({"session": "x", "script": 1}), "script: invalid type"),
        ("exec", json!({"session": "x"}), "give a script"),
        ("exec", json!({"session": "x", "script": "true", "timeout": "soon"}), "timeout: \"soon\""),
        ("exec", json!({"session": "x", "script": "true", "max_output": "1g"}), "max_output: "),
        ("exec", json!({"session": "x", "script": "true", "id": ""}), "id: "),
        ("start", json!({"session": "x", "size": "big"}), "size: \"big\""),
        ("start", json!({"session": "x", "cwd": "/no/such"}), "/no/such"),
        ("start", json!({"session": "s"}), "taken"),
        ("send", json!({"session": "s", "keys": ["Hyperdrive"]}), "Hyperdrive"),
        ("wait", json!({"session": "s", "for": "(open"}), "\"(open\""),
        ("wait", json!({"session": "s", "for": "(".repeat(99_999)}), "regex"),
        ("wait", json!({"session": "s", "port": 0}), "port: "),
        ("logs", json!({"session": "s", "from": -1}), "from: "),
        ("logs", json!({"session": "s", "from": 999}), "offset 999"),
        ("kill", json!({"session": "nobody"}), "nobody"),
    ] {
        let refusal = agent.result(tool, arguments, true);
        says(&refusal["error"]["message"], named);
        assert!(refusal.to_string().len() < 2000);
    }
    agent.begin("teleport", json!({}));
    says(&agent.answer("teleport")["failure"], "no tool is named teleport");
    assert_eq!(agent.call("list", json!({}))["sessions"].as_array().unwrap().len(), 1);
}

#[test]
fn malformed_json_is_answered_and_the_server_goes_on() {
    let world = World::new();
    let mut server = world.spawn(&["mcp"]);
    server.tell(r#"{"jsonrpc": "2.0", "id": 1,, }"#);
    server.tell(r#"{"id": 2}"#);
    server.tell("x".repeat(17 << 20));
    server.tell(json!({"jsonrpc": "2.0", "id": 3, "method": "ping"}));
    let lines = server.lines_until("the ping is answered", |line| line["id"] == 3);
    says(&lines[0]["error"]["message"], "malformed JSON: key must be a string at line 1 column 28");
    assert_eq!((&lines[1]["id"], &lines[1]["error"]["code"]), (&json!(2), &json!(-32600)));
    says(&lines[2]["error"]["message"], "over the limit");
    server.finish().ok();
}

#[test]
fn a_job_outlives_a_cancelled_call_and_the_server_and_a_new_server_finds_it() {
    let world = World::new();
    let script = "echo once >>begun; until [ -e go ]; do sleep 0.02; done; echo finished";
    let exec = json!({"session": "sh", "id": "job", "script": script, "timeout": "1h"});
    let mut cancelling = Agent::new(&world, &[]);
    cancelling.begin("exec", exec.clone());
    world.await_file("begun");
    assert_eq!(cancelling.call("status", json!({"session": "sh"}))["activity"], "working");
    cancelling.client.tell(json!({"abort": true}));
    says(&cancelling.answer("exec")["failure"], "bort");
    cancelling.call("start", json!({"session": "web", "command": FOREVER}));
    cancelling.client.finish().ok();

    let mut crashing = Agent::new(&world, &[]);
    crashing.begin("exec", exec.clone());
    crashing.call("list", json!({}));
    signal(&identity(&crashing.greeting["pid"]), SIGKILL);

    let mut last = Agent::new(&world, &[]);
    assert_eq!(last.call("list", json!({"session": "web"}))["sessions"][0]["state"], "running");
    world.sh(">go").ok();
    assert_eq!(
        pick(&last.call("exec", exec), "state code output"),
        json!(["done", 0, "finished\n"])
    );
    assert_eq!(world.read("begun"), "once\n");
}

#[test]
fn replies_cost_few_tokens() {
    let world = World::new();
    let mut agent = Agent::new(&world, &[]);
    for _ in 0..2 {
        assert!(
            agent.call("exec", json!({"session": "sh", "script": "true"})).to_string().len() < 60
        );
    }
    let bar = r"for n in $(seq 100); do printf '\r\e[1m%s%%\e[m' $n; done";
    assert_eq!(agent.call("exec", json!({"session": "sh", "script": bar}))["output"], "100%");
    says(
        &agent.call("exec", json!({"session": "sh", "script": bar, "raw": true}))["output"],
        "\r\x1b[1m99%",
    );
    agent.call("start", json!({"session": "web", "command": "echo up; sleep 9999 | cat"}));
    agent.call("wait", json!({"session": "web", "for": ["down", "up"]}));
    assert_eq!(agent.call("screen", json!({"session": "web"}))["text"], "up\n");
    assert!(agent.call("kill", json!({"session": "web"})).to_string().len() < 150);
    says(
        &agent.result("send", json!({"session": "web", "enter": true}), true)["error"]["message"],
        "session web has ended; ",
    );
}

#[test]
fn a_question_is_answered_and_a_debugger_started_in_the_shells_environment() {
    let world = World::new();
    let mut agent = Agent::new(&world, &["--park-after", "1h"]);
    let script = "mkdir app; cd app; echo 'import os; n = 6 * int(os.environ[\"N\"])' >app.py; read -p 'N? ' N; export N; exit 1";
    let asked = agent.call("exec", json!({"session": "sh", "tty": true, "script": script}));
    assert_eq!(pick(&asked, "state output"), json!(["waiting", "N? "]));
    let answered =
        agent.call("send", json!({"session": "sh", "text": "7", "enter": true, "wait": true}));
    assert_eq!(json!([answered["reason"], answered["command"]["code"]]), json!(["command", 1]));
    assert_eq!(
        pick(&agent.call("exec", json!({"session": "sh", "id": asked["id"]})), "code output"),
        json!([1, ""])
    );

    agent.call("start", json!({"session": "pdb", "like": "sh", "command": "source /dev/null && python3 -m pdb app.py"}));
    let waited = agent.call("wait", json!({"sessions": ["sh", "pdb"], "for": r"^\(Pdb\) $"}));
    assert_eq!(waited["session"], "pdb");
    let mut step = |line| {
        agent.call("send", json!({"session": "pdb", "text": line, "enter": true, "wait": true}))
    };
    step("next");
    says(&step("p n")["text"], "\n42\n(Pdb) ");

    // Another server's options are only defaults, so they are no reason to refuse this shell.
    let mut other = Agent::new(&world, &["--park-after", "2h", "--cwd", "/"]);
    assert_eq!(other.call("exec", json!({"session": "sh", "script": "ls"}))["output"], "app.py\n");
    assert_eq!(other.call("commands", json!({"session": "sh"}))["commands"][0]["code"], 1);
    assert_eq!(other.call("logs", json!({"session": "sh", "command": "last"}))["text"], "app.py\n");
}

#[test]
fn shells_are_made_after_the_servers_directory_is_deleted() {
    let world = World::new();
    world.sh("mkdir project").ok();
    let mut agent = Agent::in_directory(&world, "project", &[]);
    world.sh("rmdir project").ok();
    assert_eq!(agent.call("exec", json!({"session": "a", "script": "echo ok"}))["output"], "ok\n");
    assert_eq!(
        agent.call("exec", json!({"session": "b", "script": "pwd", "cwd": "/usr"}))["output"],
        "/usr\n"
    );
    world.sh("mkdir project; >project/new").ok();
    assert_eq!(agent.call("exec", json!({"session": "c", "script": "ls"}))["output"], "new\n");
}
