//! Plain text of real programs, recorded at 80x24.

use std::collections::BTreeSet;
use std::path::Path;

use ptyhost_protocol::Size;
use ptyhost_screen::Plain;

use crate::support::{ALL, Session, plain_text, squeezed};

const SIZE: Size = Size { cols: 80, rows: 24 };

fn recording(name: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded");
    std::fs::read(folder.join(format!("{name}.ansi"))).expect("a recording")
}

fn text_of(output: &[u8]) -> String {
    plain_text(Plain::new(SIZE, true), output, ALL)
}

#[test]
fn the_text_is_the_screen_and_its_history_at_every_moment() {
    let names =
        ["bash", "zsh", "fish", "zsh-editing", "fish-editing", "cargo", "pip", "npm", "tqdm"];
    for name in names {
        let output = recording(name);
        let clear = output.windows(3).position(|bytes| bytes == b"\x1b[H");
        for end in (0..=clear.unwrap_or(output.len())).rev().step_by(7) {
            let seen = Session::after(SIZE, &output[..end]).text(ALL);
            let [text, seen] = [text_of(&output[..end]), seen].map(|text| squeezed(&text));
            assert_eq!(text.replace('\n', ""), seen.replace('\n', ""), "{name} up to {end}");
        }
    }
}

#[test]
fn a_shell_session_reads_as_it_was_typed() {
    let words: String = (0..16).map(|n| format!(" word{n:02}")).collect();
    let numbers: String = (101..=130).map(|n| format!("{n}\n")).collect();
    for (name, mark) in [("zsh-editing", '%'), ("fish-editing", '⏎')] {
        let wanted = format!(
            "demo> printf %s 4 2\n42{mark}\ndemo> echo{words}\n{}\n\
             demo> cat notes-two.txt\nin notes-two.txt\ndemo> seq 101 130\n{numbers}\
             demo> echo before\nbefore\ndemo> clear\ndemo> echo after\nafter\ndemo> exit",
            words.trim_start()
        );
        let text = text_of(&recording(name));
        let lines: Vec<_> = text.lines().map(|line| line.trim_end_matches("[0]").trim()).collect();
        assert_eq!(lines.join("\n"), wanted, "{name}");
    }
}

#[test]
fn a_search_sees_each_prompt_and_each_line_of_a_shell() {
    for name in ["zsh-editing", "fish-editing"] {
        let output = recording(name);
        let mut search = Plain::eager(SIZE, true);
        let mut searched = String::new();
        let mut prompts = BTreeSet::new();
        for byte in &output {
            search.feed(&[*byte], &mut searched);
            if search.before_cursor() == "demo> " && search.unfinished().ends_with("[0]") {
                prompts.insert(searched.len());
            }
        }
        assert!(prompts.len() >= 8, "{name} showed {} of its 8 prompts", prompts.len());
        for line in text_of(&output).lines() {
            assert!(searched.lines().any(|seen| seen.trim_end() == line.trim_end()), "{line:?}");
        }
    }
}

#[test]
fn a_full_screen_program_shows_its_current_screen() {
    for name in ["htop", "less", "python", "tmux", "top", "vim"] {
        let output = recording(name);
        for quarters in 1..=4 {
            let output = &output[..output.len() * quarters / 4];
            let text = squeezed(&text_of(output));
            for row in squeezed(&Session::after(SIZE, output).text(ALL)).lines() {
                assert!(text.contains(row), "{name}: {row:?}");
            }
        }
    }
}
