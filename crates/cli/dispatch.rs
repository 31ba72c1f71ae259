//! Builds the context, and runs the verb that the command line names.

use clap::CommandFactory;
use ptyhost_client::{BINARY_VARIABLE, Client, Error, Result, Route, serve_bridge};

use crate::commands::{doctor, remove, reset};
use crate::context::{Context, TypedNames};
use crate::exit_code::ExitCode;
use crate::machines::Machine;
use crate::output::print;
use crate::verbs::{Cli, Verb};

pub async fn run(cli: Cli, names: TypedNames) -> Result<ExitCode> {
    let routes = cli.on.into_iter().map(Route::Ssh).chain(cli.via.into_iter().map(Route::Command));
    let mut machines: Vec<Machine> = routes.map(remote_machine).collect();
    if machines.len() > 1 && !matches!(cli.verb, Verb::Ls(_) | Verb::Top(_)) {
        return Err(Error::usage("only ls and top take several machines"));
    }
    let verb = match cli.verb {
        // These verbs run before the local client is made. They need no state directory, and
        // `doctor` must be able to report a bad one.
        Verb::Completions(completions) => return completions.run(Cli::command()),
        Verb::Man(man) => return man.run(Cli::command()),
        Verb::Reset => return reset::run(),
        Verb::Doctor => {
            let client = match machines.pop() {
                Some(machine) => Ok(machine.client),
                None => local_client(),
            };
            return doctor::run(client, cli.json).await;
        }
        verb => verb,
    };
    if machines.is_empty() {
        machines.push(Machine { name: None, client: local_client()? });
    }
    let context = &Context { client: machines[0].client.clone(), machines, json: cli.json, names };
    match verb {
        Verb::New(new) => new.run(context).await,
        Verb::Run(run) => run.run(context).await,
        Verb::Exec(exec) => exec.run(context).await,
        Verb::Restart(restart) => restart.run(context).await,
        Verb::Attach(attach) => attach.run(context).await,
        Verb::Ls(ls) => ls.run(context).await,
        Verb::Status(status) => status.run(context).await,
        Verb::Top(top) => top.run(context).await,
        Verb::Screen(screen) => screen.run(context).await,
        Verb::Logs(logs) => logs.run(context).await,
        Verb::Commands(commands) => commands.run(context).await,
        Verb::Send(send) => send.run(context).await,
        Verb::Wait(wait) => wait.run(context).await,
        Verb::Events(events) => events.run(context).await,
        Verb::Detach(detach) => detach.run(context).await,
        Verb::Rename(rename) => rename.run(context).await,
        Verb::Label(label) => label.run(context).await,
        Verb::Resize(resize) => resize.run(context).await,
        Verb::Signal(signal) => signal.run(context).await,
        Verb::Kill(kill) => kill.run(context).await,
        Verb::Rm(rm) => rm.run(context).await,
        Verb::Prune => remove::prune(context).await,
        Verb::Hold(hold) => hold.run(context).await,
        Verb::Release(release) => release.run(context).await,
        Verb::Report(report) => report.run(context).await,
        Verb::Adopt(adopt) => adopt.run(context).await,
        Verb::Services(services) => services.run(context).await,
        Verb::Repair(repair) => repair.run(context).await,
        Verb::Mcp(mcp) => mcp.run(context).await,
        Verb::Bridge => serve_bridge(context.client.clone()).await.map(|()| 0),
        Verb::Completions(_) | Verb::Man(_) | Verb::Reset | Verb::Doctor => {
            unreachable!("run above")
        }
    }
}

fn remote_machine(route: Route) -> Machine {
    let name = Some(route.name().to_owned());
    let client = Client::remote(route).with_login_messages(|line| print::note(line));
    Machine { name, client }
}

/// A client for this machine. Its hosts run this binary, unless `$PTYHOST_BIN` names another.
fn local_client() -> Result<Client> {
    let client = Client::local()?;
    if std::env::var_os(BINARY_VARIABLE).is_none()
        && let Ok(own_binary) = std::env::current_exe()
    {
        return Ok(client.with_binary(own_binary));
    }
    Ok(client)
}
