//! The definition of the command line: its global flags and its verbs. Each verb's arguments are
//! beside its code.

use clap::{Parser, Subcommand};

use crate::commands::{
    attach, change, declare, events, exec, history, kill, logs, ls, manual, remove, repair, run,
    screen, send, signal, start, status, wait,
};

/// Terminals and background shells that outlive their clients.
#[derive(Parser)]
#[command(
    name = "ptyhost",
    version,
    after_help = "\
Examples:
  ptyhost attach -c work          a shell that is still there when you come back (Ctrl-\\ detaches)
  ptyhost run -- cargo build      a job that goes on if this command is killed
  ptyhost --on build-box ls       another machine's sessions

Exit codes: 0 done, 1 failed, 2 usage, 3 no such session, 4 refused, 5 host unresponsive, 124 timed out.
run, exec, attach and a plain wait pass on the job's code, and use 125 for their own failures."
)]
pub struct Cli {
    /// Print JSON, failures included
    #[arg(long, global = true, display_order = 900)]
    pub json: bool,
    /// Do it on another machine, through ssh; ls and top take several
    #[arg(long, value_name = "HOST")]
    pub on: Vec<String>,
    /// Do it through any command with stdio, such as 'docker exec -i web'
    #[arg(long, value_name = "COMMAND")]
    pub via: Vec<String>,
    #[command(subcommand)]
    pub verb: Verb,
}

macro_rules! example {
    ($($line:literal),+) => { concat!("Examples:", $("\n  ptyhost ", $line),+) };
}

// `defer` builds only the arguments of the verb that is used. Building them all would be a good
// part of a short command's time.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Verb {
    /// Start a detached session, and print its id
    #[command(after_help = example!("new work", "new web --park-after 30m -- npm run dev", "new debug --like sh1 -- python3 -m pdb app.py"))]
    New(start::New),
    /// Run a job in a session, stream its output, and exit with its code
    #[command(after_help = example!("run --name build -- cargo build", "run --owner-name claude -- ./watch.sh"))]
    Run(run::Run),
    /// Run a script in a persistent shell, which is made on first use
    #[command(after_help = example!("exec sh1 -- 'cd src && ls'", "exec sh1 --timeout 30s --id tests -- make test", "exec sh1 --cancel", "exec sh2 --tty -- rm -i notes"))]
    Exec(exec::Exec),
    /// Start an ended session again, with its name, command, directory and labels
    #[command(after_help = example!("restart web"))]
    Restart(start::Restart),
    /// Attach this terminal, or with --json a frontend
    #[command(after_help = example!("attach -c work", "attach work --read-only", "attach work --json --size 100x30"))]
    Attach(attach::Attach),
    /// List running and ended sessions
    #[command(alias = "list", after_help = example!("ls", "ls --label team=web --watch --json"))]
    Ls(ls::Ls),
    /// Show all that is known of a session
    #[command(after_help = example!("status work --json"))]
    Status(status::Status),
    /// Watch every session, and attach to or kill one
    #[command(after_help = example!("top", "--on box1 --on box2 top"))]
    Top(crate::top::Top),
    /// Print a session's screen as text
    #[command(after_help = example!("screen work --history 100"))]
    Screen(screen::Screen),
    /// Print a session's output as plain text
    #[command(after_help = example!("logs web --tail 20 -f", "logs web --from 4096 --json"))]
    Logs(logs::Logs),
    /// List the commands that a terminal's shell has run, or a persistent shell's scripts
    #[command(after_help = example!("commands work", "logs work --command last"))]
    Commands(history::Commands),
    /// Type into a session, and print the offset before the input or, with --wait, the response
    #[command(after_help = example!("send repl '6 * 7' --enter --wait", "send web --key C-c"))]
    Send(send::Send),
    /// Wait for a session's end, or for the first of some conditions
    #[command(after_help = example!("wait build", "wait web --for 'Listening on' --timeout 1m", "wait lint test"))]
    Wait(wait::Wait),
    /// Print the event log of one session, or of all
    #[command(after_help = example!("events web", "events --all -f --from 1200 --json"))]
    Events(events::Events),
    /// Detach a session's viewers
    #[command(after_help = example!("detach work"))]
    Detach(change::Detach),
    /// Give a session another name
    #[command(after_help = example!("rename work review"))]
    Rename(change::Rename),
    /// Set or remove a session's labels
    #[command(after_help = example!("label web team=web stale-"))]
    Label(change::Label),
    /// Set a session's size
    #[command(after_help = example!("resize work 100x30"))]
    Resize(change::Resize),
    /// Signal a session's foreground job, and print the pids
    #[command(after_help = example!("signal web INT"))]
    Signal(signal::Signal),
    /// Stop all of a session's processes, and print what was cut short
    #[command(after_help = example!("kill web --reason 'port needed'", "kill --label team=web --if-idle"))]
    Kill(kill::Kill),
    /// Delete ended sessions' records and output
    #[command(after_help = example!("rm build"))]
    Rm(remove::Rm),
    /// Delete every ended session that has no process left
    #[command(after_help = example!("prune"))]
    Prune,
    /// Declare work in flight, so that the session is not idle, and print the hold's id
    #[command(after_help = example!("hold --reason 'subagent at work' --for 1h", "hold agent --reason deploy -- ./deploy.sh"))]
    Hold(declare::Hold),
    /// End a hold
    #[command(after_help = example!("release h1a2b3c4d", "release agent h1a2b3c4d"))]
    Release(declare::Release),
    /// Declare the program's status
    #[command(after_help = example!("report blocked 'May I push?'"))]
    Report(declare::Report),
    /// Give a session to another owner
    #[command(after_help = example!("adopt watcher --owner 4242"))]
    Adopt(declare::Adopt),
    /// List or stop what has passed to the environment
    #[command(after_help = example!("services", "services stop --all"))]
    Services(kill::Services),
    /// Replace a session's server with this binary's, under the running program
    #[command(visible_alias = "upgrade", after_help = example!("repair --all"))]
    Repair(repair::Repair),
    /// Serve sessions to a coding agent, as MCP tools on stdio
    #[command(after_help = example!("mcp", "mcp --park-after 1h --label agent=review"))]
    Mcp(crate::mcp::Mcp),
    /// Check the set-up, and say how to mend it
    #[command(after_help = example!("doctor"))]
    Doctor,
    /// Put this terminal's modes back, after an attach that was killed or lost its link
    #[command(after_help = example!("reset"))]
    Reset,
    /// Print a shell's completion script
    #[command(after_help = example!("completions bash > ~/.local/share/bash-completion/completions/ptyhost"))]
    Completions(manual::Completions),
    /// Write the man pages to a directory
    #[command(hide = true, after_help = example!("man ~/.local/share/man/man1"))]
    Man(manual::Man),
    /// Answer frames on stdio, for --on and --via
    #[command(hide = true, after_help = example!("bridge"))]
    Bridge,
}

impl Verb {
    pub fn passes_on_job_code(&self) -> bool {
        match self {
            Verb::Run(_) | Verb::Exec(_) | Verb::Attach(_) => true,
            Verb::Wait(wait) => wait.is_plain(),
            _ => false,
        }
    }
}
