//! Keys, pastes, and scanning what a terminal sends.

use std::time::{Duration, Instant};

use ptyhost_protocol::{InputModes, Rgb, Theme};
use ptyhost_screen::{Key, KeyScanner, is_typing, paste};

fn key(name: &str) -> Key {
    name.parse().unwrap()
}

#[track_caller]
fn assert_keys(modes: InputModes, cases: &[(&str, &str)]) {
    for (name, bytes) in cases {
        assert_eq!(String::from_utf8(key(name).encode(modes)).unwrap(), *bytes, "{name}");
    }
}

#[test]
fn a_key_has_many_spellings_and_one_name() {
    for (spellings, name) in [
        (&["C-c", "ctrl-c", "Ctrl+C", "^C", "CONTROL-c"][..], "C-c"),
        (&["C-\\", "^\\"], "C-\\"),
        (&["alt+ctrl+-"], "C-M--"),
        (&["s-tab", "BTab"], "S-Tab"),
        (&["X", "S-x"], "S-x"),
        (&["return", "ENTER"], "Enter"),
        (&["^"], "^"),
    ] {
        for spelling in spellings {
            assert_eq!((key(spelling).to_string().as_str(), key(spelling)), (name, key(name)));
        }
    }
    for name in ["", "C-", "Hyper-x", "F13", "upp"] {
        assert!(name.parse::<Key>().unwrap_err().to_string().contains(&format!("{name:?}")));
    }
}

#[test]
fn keys_are_encoded_for_the_modes_in_force() {
    let plain = InputModes::default();
    assert_keys(
        plain,
        &[("Enter", "\r"), ("C-c", "\x03"), ("C-Space", "\0"), ("M-X", "\x1bX"), ("é", "é")],
    );
    assert_keys(
        plain,
        &[("Up", "\x1b[A"), ("S-Tab", "\x1b[Z"), ("F1", "\x1bOP"), ("C-F5", "\x1b[15;5~")],
    );
    assert_keys(
        InputModes { application_cursor: true, ..plain },
        &[("Up", "\x1bOA"), ("C-Up", "\x1b[1;5A")],
    );
    assert_keys(
        InputModes { modify_other_keys: 1, ..plain },
        &[("C-c", "\x03"), ("C-.", "\x1b[27;5;46~")],
    );
    assert_keys(
        InputModes { modify_other_keys: 2, ..plain },
        &[("C-c", "\x1b[27;5;99~"), ("A", "A")],
    );
    let kitty = |kitty_flags| InputModes { kitty_flags, ..plain };
    assert_keys(
        kitty(1),
        &[("C-c", "\x1b[99;5u"), ("Esc", "\x1b[27u"), ("Enter", "\r"), ("A", "A")],
    );
    assert_keys(kitty(1), &[("S-Enter", "\x1b[13;2u"), ("F3", "\x1b[13~"), ("F1", "\x1b[P")]);
    assert_keys(kitty(31), &[("Enter", "\x1b[13u"), ("A", "\x1b[97:65;2;65u")]);
}

#[test]
fn a_paste_cannot_end_itself() {
    let bracketed = InputModes { bracketed_paste: true, ..InputModes::default() };
    assert_eq!(paste(b"a\nb\r\nc", InputModes::default()), b"a\rb\rc");
    assert_eq!(paste(b"a\x1b[20\x1b[201~1~b\n", bracketed), b"\x1b[200~ab\r\x1b[201~");
}

#[test]
fn reports_are_not_typing() {
    let reports = [
        "",
        "\x1b[I\x1b[O",
        "\x1b[5;9R",
        "\x1b[?62c",
        "\x1b]11;rgb:0/0/0\x07",
        "\x1bP>|x\x1b\\",
        "\x1b[97;1:3u",
        "\x1b[1;1:3A",
        "\x1b[<35;2;2M",
        "\x1b[MC!!",
    ];
    assert_eq!(reports.iter().find(|input| is_typing(input.as_bytes())), None);
    let typing = [
        "a",
        "\x1b",
        "\x1b[A",
        "\x1b[Ix",
        "\x1b[97;5u",
        "\x1b[<0;2;2M",
        "\x1b[M !!",
        "\x1b]",
        "\x1b[200~",
    ];
    assert_eq!(typing.iter().find(|input| !is_typing(input.as_bytes())), None);
}

/// A scanner on a clock of its own.
struct Client {
    scanner: KeyScanner,
    now: Instant,
    forwarded: Vec<u8>,
    theme: Option<Theme>,
}

impl Client {
    fn new(detach: &str) -> Client {
        let scanner = KeyScanner::new(detach.parse().ok());
        Client { scanner, now: Instant::now(), forwarded: Vec::new(), theme: None }
    }

    /// Sends `input` after a pause, and says whether it detached.
    fn send(&mut self, pause_ms: u64, input: &str) -> bool {
        self.now += Duration::from_millis(pause_ms);
        if let Some(deadline) = self.scanner.deadline().filter(|deadline| *deadline <= self.now) {
            self.scanner.scan(&[], deadline, &mut self.forwarded);
        }
        let scanned = self.scanner.scan(input.as_bytes(), self.now, &mut self.forwarded);
        self.theme = scanned.theme.or(self.theme);
        scanned.detach
    }

    fn take(&mut self) -> String {
        String::from_utf8(std::mem::take(&mut self.forwarded)).unwrap()
    }
}

#[test]
fn the_detach_key_works_in_every_encoding_however_it_is_split() {
    let chords = [
        "\x1c",
        "\x1b[92;5u",
        "\x1b[92;133u",
        "\x1b[92;69u",
        "\x1b[92;5:1u",
        "\x1b[27;5;92~",
        "\x1b[1105::92;5u",
    ];
    for chord in chords {
        for cut in 0..chord.len() {
            let mut client = Client::new("C-\\");
            assert!(!client.send(0, &format!("a{}", &chord[..cut])));
            assert!(client.send(10, &format!("{}b", &chord[cut..])), "{chord:?} cut at {cut}");
            assert_eq!(client.take(), if cut == 1 { "a\x1b" } else { "a" });
        }
    }
    for (name, input) in
        [("F12", "\x1b[24;129~"), ("F1", "\x1bOP"), ("M-d", "\x1bd"), ("C-^", "\x1b[54:94;6u")]
    {
        assert!(Client::new(name).send(0, input), "{name}");
    }
}

#[test]
fn other_input_is_forwarded_as_it_came() {
    let input = "\\\x1b[92;5:3u\x1b[92;7u\x1b[92u\x1b\x1b[A\x1bOP\x1b]x\x1b[<0;1;1M界";
    let mut client = Client::new("C-\\");
    assert!(!client.send(0, input));
    assert_eq!(client.take(), input);
    let mut client = Client::new("none");
    assert!(!client.send(0, "\x1c"));
    assert_eq!(client.take(), "\x1c");
}

#[test]
fn a_lone_escape_is_not_delayed_and_an_unfinished_sequence_not_for_long() {
    let mut client = Client::new("C-\\");
    client.send(0, "\x1b");
    assert_eq!((client.take().as_str(), client.scanner.deadline()), ("\x1b", None));
    client.send(100, "\x1b[");
    assert_eq!(client.take(), "");
    client.send(50, "");
    assert_eq!((client.take().as_str(), client.scanner.deadline()), ("\x1b[", None));
    assert!(client.send(0, "\x1c"));
}

#[test]
fn the_detach_key_does_nothing_inside_a_paste_unless_that_is_never_closed() {
    let input = "\x1b[200~a\x1cb\x1b[92;5u\x1b\x1b[201~";
    for cut in 0..input.len() {
        let mut client = Client::new("C-\\");
        assert!(!client.send(0, &input[..cut]) && !client.send(600, &input[cut..]), "cut at {cut}");
        assert!(client.send(0, "\x1c"));
        assert_eq!(client.take(), input);
    }
    let mut client = Client::new("C-\\");
    assert!(!client.send(0, "\x1b[200~open") && client.send(2000, "\x1c"));
}

#[test]
fn replies_to_the_probe_are_swallowed_late_or_split_but_only_once() {
    let replies =
        "\x1b]10;rgb:1111/2222/3333\x1b\\\x1b]11;rgb:ff/fe/fd\x07\x1b[6;20;10t\x1b[?62;22c";
    let theme = Theme {
        foreground: Some(Rgb(17, 34, 51)),
        background: Some(Rgb(255, 254, 253)),
        cell: Some((10, 20)),
    };
    for cut in 2..replies.len() {
        let mut client = Client::new("C-\\");
        client.send(0, "ls");
        client.send(9000, &replies[..cut]);
        assert!(client.scanner.awaits_replies());
        client.send(200, &format!("{}\r\x1b[?1c", &replies[cut..]));
        assert_eq!(
            (client.take().as_str(), client.theme),
            ("ls\r\x1b[?1c", Some(theme)),
            "cut at {cut}"
        );
        assert!(!client.scanner.awaits_replies());
    }
}
