//! Jobs with known output run while their hosts and clients are killed, frozen and repaired.
//!
//! `PTYHOST_CHAOS_FAULTS` sets how many faults to make, and `PTYHOST_CHAOS_SEED` their order.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::prelude::*;
use ptyhost_client::{Liveness, Session, Size, State};
use ptyhost_system::{SERVER_NAME, os, process};

use crate::support::*;

const DEFAULT_FAULTS: u64 = 200;
/// How many sessions run at once.
const LANES: u64 = 4;
/// How many faults one session gets before its job is told to end.
const ROUND: u64 = 25;

/// Prints numbered lines until the file that it is named after appears.
const JOB: &str = r#"
import os, sys, time, tty
if os.isatty(1): tty.setraw(1)
out, line = sys.stdout.buffer, 0
while not os.path.exists(sys.argv[1]):
    out.write(b''.join(b'%d\r\n' % n for n in range(line, line + 400)))
    out.flush()
    line += 400
    time.sleep(0.01)
out.write(b'end %d' % line)
out.flush()
print(line, file=open(sys.argv[1] + '.lines', 'w'), flush=True)
sys.exit(int(sys.argv[2]))
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillServer,
    KillTwoServers,
    KillServerUnderFrozenKeeper,
    KillServerAtExit,
    KillKeeper,
    FreezeServer,
    FreezeKeeper,
    FreezeReader,
    Repair,
    RepairFrozenServer,
    Resize,
    KillViewer,
    DeleteSocket,
}

use Fault::*;

/// What may happen in the middle of a round; a fault that is here twice is twice as likely.
const MIX: &[Fault] = &[
    KillServer,
    KillServer,
    KillServer,
    KillServer,
    KillTwoServers,
    KillServerUnderFrozenKeeper,
    FreezeServer,
    FreezeKeeper,
    FreezeReader,
    Repair,
    RepairFrozenServer,
    Resize,
    Resize,
    KillViewer,
    DeleteSocket,
];

/// A linear congruential generator, so that a seed means the same in every build.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % bound
    }

    /// Lets a random time pass, so that the next fault lands anywhere in the server's work.
    fn dawdle(&mut self) {
        std::thread::sleep(Duration::from_micros(self.below(15_000)));
    }
}

/// One job, its clients, and the faults that they have met.
struct Round<'a> {
    world: &'a World,
    dice: &'a mut Dice,
    name: String,
    code: i32,
    session: Session,
    keeper: Identity,
    keeper_descriptors: usize,
    reader: Running,
    waiter: Running,
    /// `logs -f`, in a round whose whole output stays on disk.
    follower: Option<Running>,
    viewer: Running,
    /// The output that viewers were sent, by offset.
    viewed: Vec<(usize, Vec<u8>)>,
    faults: Vec<Fault>,
}

fn descriptors(process: &Identity) -> usize {
    fs::read_dir(format!("/proc/{}/fd", process.pid)).unwrap().count()
}

impl<'a> Round<'a> {
    fn begin(world: &'a World, dice: &'a mut Dice, name: String) -> Round<'a> {
        let code = dice.below(100) as i32;
        let kind = [&[][..], &["--tty"]][dice.below(2) as usize];
        let storage =
            [&[][..], &[], &["--log-limit", "64KiB"], &["--no-record"]][dice.below(4) as usize];
        let job = ["--", "python3", "-c", JOB, &name, &code.to_string()];
        let reader = world.spawn(&[&["run", "--name", &name], kind, storage, &job].concat());
        eventually("the job prints", || !reader.stdout().is_empty());
        let keeper = world.process(&name, "keeper_pid");
        Round {
            session: block_on(world.client().find(&name)).unwrap(),
            keeper_descriptors: descriptors(&keeper),
            waiter: world.spawn(&["wait", &name]),
            follower: storage.is_empty().then(|| world.spawn(&["logs", &name, "-f", "--raw"])),
            viewer: world.spawn(&["attach", &name, "--json"]),
            viewed: Vec::new(),
            faults: Vec::new(),
            world,
            dice,
            name,
            code,
            keeper,
            reader,
        }
    }

    /// The keeper's child that serves, whether or not it has begun to.
    fn server(&self) -> Option<Identity> {
        let mut children = os::children(self.keeper.pid, 1).into_iter().filter_map(process::living);
        Some(children.find(|stat| stat.name.as_bytes() == SERVER_NAME.to_bytes())?.identity())
    }

    fn signal_server(&self, which: Signal) -> Identity {
        let server = until("there is a server", || self.server());
        signal(&server, which);
        server
    }

    fn freeze(&mut self, process: &Identity) {
        signal(process, SIGSTOP);
        self.dice.dawdle();
        signal(process, SIGCONT);
    }

    fn inflict(&mut self, fault: Fault) {
        self.faults.push(fault);
        self.dice.dawdle();
        match fault {
            KillServer => _ = self.signal_server(SIGKILL),
            KillTwoServers => (0..2).for_each(|_| _ = self.signal_server(SIGKILL)),
            KillServerUnderFrozenKeeper => {
                signal(&self.keeper, SIGSTOP);
                self.signal_server(SIGKILL);
                let status = self.world.spawn(&["status", &self.name, "--json"]);
                self.dice.dawdle();
                signal(&self.keeper, SIGCONT);
                assert!(status.finish().ok().contains("\"running\""));
            }
            KillServerAtExit => {
                self.server().iter().for_each(|server| _ = os::send_signal(server, &[SIGKILL]));
                return;
            }
            KillKeeper => signal(&self.keeper, SIGKILL),
            FreezeServer => self.freeze(&self.server().unwrap()),
            FreezeKeeper => self.freeze(&self.keeper.clone()),
            FreezeReader => self.freeze(&self.reader.identity()),
            Repair => block_on(self.session.repair()).unwrap(),
            RepairFrozenServer => {
                let frozen = self.signal_server(SIGSTOP);
                block_on(self.session.repair()).unwrap();
                assert!(!is_alive(&frozen));
            }
            Resize => {
                let [cols, rows] = [20, 5].map(|least| least + self.dice.below(100) as u16);
                block_on(self.session.resize(Size { cols, rows })).unwrap();
            }
            KillViewer => {
                let next = self.world.spawn(&["attach", &self.name, "--json"]);
                let old = std::mem::replace(&mut self.viewer, next);
                signal(&old.identity(), SIGKILL);
                let seen = old.finish().text();
                assert!(!seen.contains("\"gone\""), "a viewer took a live host for gone");
                self.viewed.extend(viewed_output(&seen));
            }
            DeleteSocket => {
                let folder = self.world.folder(self.session.id().as_str());
                fs::remove_file(folder.join("socket")).unwrap();
            }
        }
        eventually("a server answers", || {
            let status = block_on(self.session.status()).unwrap();
            assert_eq!(status.state, State::Running, "after {:?}", self.faults);
            status.liveness == Liveness::Responsive
        });
    }

    /// Tells the job to end, with one last fault, and checks all that each client got.
    fn finish(mut self) -> Vec<Fault> {
        eventually("the keeper has no more descriptors than it began with", || {
            descriptors(&self.keeper) <= self.keeper_descriptors
        });
        // With `--no-record` an ended session has nothing to show to a viewer that comes late.
        self.viewer.message("hello");
        let last = [KillKeeper, KillServerAtExit, KillServerAtExit][self.dice.below(3) as usize];
        if last == KillKeeper {
            self.inflict(last);
        }
        fs::write(self.world.path(&self.name), "").unwrap();
        let lines = self.world.await_file(&format!("{}.lines", self.name));
        if last == KillServerAtExit {
            self.inflict(last);
        }
        let numbers = (0..lines.parse::<u64>().unwrap()).map(|line| format!("{line}\r\n"));
        let expected = numbers.chain([format!("end {lines}")]).collect::<String>().into_bytes();
        let context = format!("{} after {:?}", self.name, self.faults);
        let is_exact = |who: &str, ran: Ran, code: i32| {
            assert_eq!(ran.code, code, "{who} of {context}: {}", ran.stderr);
            let same = ran.stdout.iter().zip(&expected).take_while(|(a, b)| a == b).count();
            assert_eq!([same, ran.stdout.len()], [expected.len(); 2], "{who} of {context}");
        };
        is_exact("run", self.reader.finish(), self.code);
        assert_eq!(self.waiter.finish().code, self.code, "wait of {context}");
        assert_eq!(self.viewer.message("exit")["code"], self.code, "attach of {context}");
        self.viewed.extend(viewed_output(&self.viewer.finish().text()));
        for (offset, data) in self.viewed {
            assert!(expected[offset..].starts_with(&data), "attach at {offset} of {context}");
        }
        let status = self.world.await_gone(&self.name);
        assert_eq!(status["exit"]["code"], self.code, "{context}");
        assert_eq!(status["output_bytes"], expected.len(), "{context}");
        assert_eq!(self.world.events(&self.name, "exited").len(), 1, "{context}");
        if let Some(follower) = self.follower {
            is_exact("logs -f", follower.finish(), 0);
            is_exact("logs", self.world.run(&["logs", &self.name, "--raw"]), 0);
        }
        if status["recording"] == "disk" {
            let screen = self.world.ok(&["screen", &self.name]);
            let last = lines.parse::<u64>().unwrap() - 1;
            assert!(screen.ends_with(&format!("\n{last}\nend {lines}")), "{context}: {screen}");
        }
        self.world.ok(&["rm", &self.name]);
        self.faults
    }
}

fn viewed_output(lines: &str) -> Vec<(usize, Vec<u8>)> {
    let messages = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let piece = |output: Value| {
        let data = BASE64_STANDARD.decode(output["data"].as_str().unwrap()).unwrap();
        (output["offset"].as_u64().unwrap() as usize, data)
    };
    messages.filter(|message| message["type"] == "output").map(piece).collect()
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

#[test]
fn no_fault_loses_a_byte_an_exit_code_or_a_process() {
    let rounds = setting("PTYHOST_CHAOS_FAULTS").unwrap_or(DEFAULT_FAULTS).div_ceil(LANES * ROUND);
    let seed = setting("PTYHOST_CHAOS_SEED").unwrap_or_else(ptyhost_system::random_bits);
    println!("PTYHOST_CHAOS_SEED={seed}");
    let (world, counts, began) = (World::new(), Mutex::new(BTreeMap::new()), Instant::now());
    let run_lane = |lane: u64| {
        let mut dice = Dice(seed.wrapping_add(lane << 32));
        for number in 0..rounds {
            let mut round = Round::begin(&world, &mut dice, format!("job-{lane}-{number}"));
            for _ in 1..ROUND {
                let fault = MIX[round.dice.below(MIX.len() as u64) as usize];
                round.inflict(fault);
            }
            for fault in round.finish() {
                *counts.lock().unwrap().entry(fault).or_insert(0) += 1;
            }
        }
    };
    std::thread::scope(|scope| (0..LANES).for_each(|lane| _ = scope.spawn(move || run_lane(lane))));
    eventually("no process is left", || world.processes().is_empty());

    let counts = counts.into_inner().unwrap();
    let (total, sessions) = (counts.values().sum::<u64>(), rounds * LANES);
    println!("{total} faults on {sessions} sessions in {:.0?}: {counts:#?}", began.elapsed());
}
