//! Jobs with known output run while their hosts and clients are killed, frozen and repaired.
//!
//! `PTYHOST_CHAOS_FAULTS` sets how many faults to make, and `PTYHOST_CHAOS_SEED` their order.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::prelude::*;
use ptyhost_client::{Liveness, Session, Size, State};
use ptyhost_protocol::Offset;
use ptyhost_store::members::SERVER_NAME;
use ptyhost_system::{os, process};

use crate::support::*;

const DEFAULT_FAULTS: u64 = 200;
/// How many sessions run at once.
const LANES: u64 = 4;
/// How many faults one session gets before its job is told to end.
const ROUND: u64 = 25;
/// One more resize than a server keeps between checkpoints.
const RESIZES_FOR_CHECKPOINT: u16 = 65;
/// How many rows of history a session keeps.
const HISTORY: usize = 10_000;

/// Prints numbered lines until the file that it is named after appears. Each write stops short in
/// its last line, by turns inside a sequence and inside a character, and there the job pauses.
const JOB: &str = r#"
import itertools, os, random, re, sys, time, tty
name, code, template, batch = sys.argv[1:]
template, batch = os.fsencode(template), int(batch)
SEQUENCE = rb'\x1b\].*?(\x07|\x1b\\)|\x1b\[.*?[@-~]'
CHARACTER = rb'[\xc0-\xff][\x80-\xbf]+'
if os.isatty(1): tty.setraw(1)
out, count, rest = sys.stdout.buffer, 0, b''
for kind in itertools.cycle([SEQUENCE, CHARACTER]):
    if os.path.exists(name): break
    *lines, last = [template.replace(b'#', b'%d' % n) for n in range(count, count + batch)]
    start, end = random.choice([match.span() for match in re.finditer(kind, last)])
    cut = random.randrange(start + 1, end)
    out.write(rest + b''.join(lines) + last[:cut])
    out.flush()
    count, rest = count + batch, last[cut:]
    time.sleep(0.005)
out.write(rest + b'end %d' % count)
out.flush()
print(count, file=open(name + '.lines', 'w'), flush=True)
sys.exit(int(code))
"#;

/// The line that a job repeats, in each of its forms; `#` stands for the line's number. It fits the
/// narrowest screen of the test, so no resize wraps it.
struct Line {
    written: &'static str,
    /// As `screen --ansi` gives it.
    styled: &'static str,
    /// As `screen` and `logs` give it.
    plain: &'static str,
    title: Option<&'static str>,
    /// How many lines the job writes between two pauses.
    batch: usize,
}

/// It comes slowly, so that history still holds the lines that the faults met when the job ends.
const ORNATE: Line = Line {
    written: "\x1b]1;icon\x07\x1b]2;題 #\x1b\\\x1b[?25l\x1b[1;31m#\x1b[m\x1b[C\
              \x1b[38;2;10;200;30m界e\u{301}🚀\x1b[m\x1b[K\x1b[?25h\r\n",
    styled: "\x1b[1;31m#\x1b[m \x1b[38;2;10;200;30m界e\u{301}🚀\x1b[m",
    plain: "# 界e\u{301}🚀",
    title: Some("題 #"),
    batch: 20,
};

/// It comes fast and has only what the screen model may skip, so that the faults meet a flood too.
const FLOOD: Line = Line {
    written: "\x1b[32m#界\x1b[m\r\n",
    styled: "\x1b[32m#界\x1b[m",
    plain: "#界",
    title: None,
    batch: 200,
};

fn numbered(form: &str, number: usize) -> String {
    form.replace('#', &number.to_string())
}

/// One form of all of a job's lines, and the words that the job ends with.
struct Transcript {
    text: String,
    /// Where each line ends in `text`.
    ends: Vec<usize>,
}

impl Transcript {
    fn new(form: &str, count: usize) -> Transcript {
        // Split once: `numbered` for each line of a flood would take longer than the faults do.
        let parts: Vec<&str> = form.split('#').collect();
        let mut text = String::new();
        let mut ends = Vec::new();
        for number in 0..count {
            let number = number.to_string();
            text.push_str(parts[0]);
            for part in &parts[1..] {
                text.push_str(&number);
                text.push_str(part);
            }
            ends.push(text.len());
        }
        text.push_str(&format!("end {count}"));
        ends.push(text.len());
        Transcript { text, ends }
    }

    /// Checks that a screen's rows are the lines up to number `last`: at least `least` of them, if
    /// there are so many.
    #[track_caller]
    fn assert_shown(&self, screen: &str, last: usize, least: usize, context: &str) {
        let screen = screen.trim_end();
        let lines = self.text[..self.ends[last]].trim_end();
        let Some(hidden) = lines.strip_suffix(screen) else {
            let mut pairs = screen.lines().rev().zip(lines.lines().rev());
            panic!("{context}: (shown, printed) = {:?}", pairs.find(|(row, line)| row != line));
        };
        let first = self.ends.partition_point(|&end| end <= hidden.len());
        let rows = if screen.is_empty() { 0 } else { last + 1 - first };
        assert!(rows >= least.min(last + 1), "{context}: only {rows} rows");
        assert!(hidden.is_empty() || hidden.ends_with('\n'), "{context}: the first row is cut");
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillServer,
    KillTwoServers,
    KillServerUnderFrozenKeeper,
    KillServerAfterCheckpoint,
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
    /// The options that choose its kind and its storage.
    options: Vec<&'static str>,
    code: i32,
    line: &'static Line,
    session: Session,
    keeper: Identity,
    keeper_descriptors: usize,
    reader: Running,
    waiter: Running,
    /// `logs -f --raw` and `logs -f`, in a round whose whole output stays on disk.
    followers: Option<[Running; 2]>,
    viewer: Running,
    viewed: Viewed,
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
        let line = [&ORNATE, &ORNATE, &FLOOD][dice.below(3) as usize];
        let arguments = [&name, &code.to_string(), line.written, &line.batch.to_string()];
        let job = [["--", "python3", "-c", JOB], arguments].concat();
        let follow = |form: &[&str]| world.spawn(&[&["logs", &name, "-f"], form].concat());
        let reader = world.spawn(&[&["run", "--name", &name], kind, storage, &job].concat());
        eventually("the job prints", || !reader.stdout().is_empty());
        let keeper = world.process(&name, "keeper_pid");
        Round {
            session: block_on(world.client().find(&name)).unwrap(),
            keeper_descriptors: descriptors(&keeper),
            waiter: world.spawn(&["wait", &name]),
            followers: storage.is_empty().then(|| [follow(&["--raw"]), follow(&[])]),
            viewer: world.spawn(&["attach", &name, "--json"]),
            viewed: Viewed::default(),
            faults: Vec::new(),
            options: [kind, storage].concat(),
            world,
            dice,
            name,
            code,
            line,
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
            KillServerAfterCheckpoint => {
                // The job is never quiet, and would take too long to print enough for a checkpoint.
                block_on(async {
                    for step in 0..RESIZES_FOR_CHECKPOINT {
                        self.session.resize(Size { cols: 20, rows: 5 + step % 2 }).await.unwrap();
                    }
                });
                self.signal_server(SIGKILL);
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
                self.viewed.add(&seen);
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
        let count: usize = lines.parse().unwrap();
        let expected = Transcript::new(self.line.written, count);
        let styled = Transcript::new(&format!("{}\n", self.line.styled), count);
        let plain = Transcript::new(&format!("{}\n", self.line.plain), count);
        let context = format!("{} {:?} after {:?}", self.name, self.options, self.faults);
        let is_exact = |who: &str, ran: Ran, code: i32, expected: &Transcript| {
            assert_eq!(ran.code, code, "{who} of {context}: {}", ran.stderr);
            let expected = expected.text.as_bytes();
            assert!(
                ran.stdout == expected,
                "{who} of {context}: {} bytes for {}, of which the first {} are right",
                ran.stdout.len(),
                expected.len(),
                ran.stdout.iter().zip(expected).take_while(|(a, b)| a == b).count()
            );
        };
        is_exact("run", self.reader.finish(), self.code, &expected);
        assert_eq!(self.waiter.finish().code, self.code, "wait of {context}");
        assert_eq!(self.viewer.message("exit")["code"], self.code, "attach of {context}");
        self.viewed.add(&self.viewer.finish().text());
        self.viewed.check(self.line, &expected, &styled, &context);
        let status = self.world.await_gone(&self.name);
        assert_eq!(status["exit"]["code"], self.code, "{context}");
        assert_eq!(status["output_bytes"], expected.text.len(), "{context}");
        assert_eq!(self.world.events(&self.name, "exited").len(), 1, "{context}");
        if let Some([raw_follower, plain_follower]) = self.followers {
            is_exact("logs -f --raw", raw_follower.finish(), 0, &expected);
            is_exact("logs --raw", self.world.run(&["logs", &self.name, "--raw"]), 0, &expected);
            is_exact("logs -f", plain_follower.finish(), 0, &plain);
            is_exact("logs", self.world.run(&["logs", &self.name]), 0, &plain);
        }
        if status["recording"] == "disk" {
            let screen = self.world.ok(&["screen", &self.name]);
            plain.assert_shown(&screen, count, 3, &format!("screen of {context}"));
            let history = HISTORY.to_string();
            let whole = self.world.ok(&["screen", &self.name, "--ansi", "--history", &history]);
            styled.assert_shown(&whole, count, HISTORY, &format!("history of {context}"));
            let title = self.line.title.map(|title| numbered(title, count - 1));
            assert_eq!(status["title"], json!(title), "{context}");
        }
        self.world.ok(&["rm", &self.name]);
        self.faults
    }
}

/// What a round's viewers were sent.
#[derive(Default)]
struct Viewed {
    /// Live output, by offset.
    pieces: Vec<(usize, Vec<u8>)>,
    repaints: Vec<Repaint>,
}

struct Repaint {
    offset: usize,
    size: Size,
    data: Vec<u8>,
}

impl Viewed {
    /// Takes one viewer's messages. A viewer that was killed may have left the last unfinished.
    fn add(&mut self, messages: &str) {
        let mut painted = Vec::new();
        for message in messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok())
        {
            let number = |key: &str| message[key].as_u64().unwrap();
            let data = || BASE64_STANDARD.decode(message["data"].as_str().unwrap()).unwrap();
            if message["type"] == "output" {
                self.pieces.push((number("offset") as usize, data()));
            } else if message["type"] == "repaint" {
                if message["first"] == true {
                    painted.clear();
                }
                painted.extend(data());
                if message["last"] == true {
                    self.repaints.push(Repaint {
                        offset: number("offset") as usize,
                        size: Size { cols: number("cols") as u16, rows: number("rows") as u16 },
                        data: std::mem::take(&mut painted),
                    });
                }
            }
        }
    }

    /// Checks each piece against the job's output, and that each repaint, followed by the rest of
    /// the line that it interrupts, shows the job's lines up to that one.
    fn check(&self, line: &Line, output: &Transcript, styled: &Transcript, context: &str) {
        for (offset, data) in &self.pieces {
            assert!(
                output.text.as_bytes()[*offset..].starts_with(data),
                "attach at {offset} of {context}"
            );
        }
        assert!(!self.repaints.is_empty(), "no repaint in {context}");
        for Repaint { offset, size, data } in &self.repaints {
            let context = format!("repaint at {offset} of {context}");
            let number = output.ends.partition_point(|end| end < offset);
            let tape = [data, &output.text.as_bytes()[*offset..output.ends[number]]].concat();
            let mut terminal = ptyhost_screen::Terminal::new(*size, Offset(0), false);
            terminal.scan(&tape, &mut Vec::new());
            terminal.catch_up(&tape, terminal.settled());
            styled.assert_shown(&terminal.text(HISTORY, true, &Vec::new), number, 1, &context);
            // The job's last words set no title.
            let title = line.title.map(|title| numbered(title, number.min(output.ends.len() - 2)));
            assert_eq!(terminal.title(), title.unwrap_or_default(), "{context}");
        }
    }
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
            // A forced checkpoint costs as much as ten other faults, so only half of rounds have one.
            let checkpoint_step = round.dice.below(2 * ROUND);
            for step in 1..ROUND {
                let fault = if step == checkpoint_step {
                    KillServerAfterCheckpoint
                } else {
                    MIX[round.dice.below(MIX.len() as u64) as usize]
                };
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
