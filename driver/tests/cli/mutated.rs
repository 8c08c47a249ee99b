//! Damaged filetests must compile or be refused: no panic, abort or hang.

use crate::{Folder, in_repository};
use fastrand::Rng;
use hexagon_filetests::find_files;

/// Ten seconds of CPU time and 2 GB of address space.
const COMMAND: &str = "ulimit -t 10 -v 2000000; clif-util compile -j1 -D in.clif -o out.o";

const NUMBERS: &[&str] =
    &["0", "1", "7", "64", "255", "65536", "99999", "1000000", "2147483647", "4294967295"];

/// Each function of each filetest. Small files let most of the damage get as far as the backend.
fn seeds() -> Vec<String> {
    let files = find_files(&[in_repository("filetests"), in_repository("examples")]).unwrap();
    let texts = files.iter().map(|path| std::fs::read_to_string(path).unwrap());
    let mut seeds = Vec::new();
    for text in texts {
        let is_code = |line: &&str| !line.is_empty() && !line.starts_with(';');
        let code: String = text.lines().filter(is_code).flat_map(|line| [line, "\n"]).collect();
        seeds.extend(code.split_inclusive("\n}\n").map(String::from));
    }
    seeds
}

/// Cuts text into words and single other characters.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let chunks = text.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b));
    chunks.map(|chunk| str::from_utf8(chunk).unwrap()).collect()
}

fn stem(word: &str) -> &str {
    word.trim_end_matches(|c: char| c.is_ascii_digit())
}

fn change_token(text: &str, donor: &str, random: &mut Rng) -> Option<String> {
    let mut words = tokens(text);
    let place =
        random.choice((0..words.len()).filter(|&i| words[i].len() > 1).collect::<Vec<_>>())?;
    let old = words[place];
    let renumbered = format!("{}{}", stem(old), random.choice(NUMBERS)?);
    // A word of the same kind often leaves the function valid.
    let is_like = |word: &&str| match stem(old) == old {
        true => word.len() > 2 && stem(word) == *word,
        false => stem(word) == stem(old),
    };
    words[place] = match random.u8(..8) {
        0 => &renumbered,
        1 => random.choice(tokens(donor))?,
        2..4 => random.choice(tokens(donor).into_iter().filter(is_like).collect::<Vec<_>>())?,
        4 => return Some(text.replace(old, random.choice(["i8", "i16", "i64", "i128", "f32"])?)),
        _ => random.choice(words.iter().copied().filter(is_like).collect::<Vec<_>>())?,
    };
    Some(words.concat())
}

fn change_line(text: &str, donor: &str, random: &mut Rng) -> Option<String> {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    let (here, there) = (random.choice(0..lines.len())?, random.choice(0..lines.len())?);
    match random.u8(..3) {
        0 => drop(lines.remove(here)),
        1 => lines.swap(here, there),
        _ => lines.insert(here, random.choice(donor.split_inclusive('\n').collect::<Vec<_>>())?),
    }
    Some(lines.concat())
}

fn mutate(seeds: &[String], random: &mut Rng) -> Vec<u8> {
    let mut text = random.choice(seeds).unwrap().clone();
    for _ in 0..random.usize(1..=2) {
        let donor = random.choice(seeds).unwrap();
        let change = if random.u8(..4) == 0 { change_line } else { change_token };
        text = change(&text, donor, random).unwrap_or(text);
    }
    let mut bytes = text.into_bytes();
    let place = random.usize(..=bytes.len());
    match random.u8(..20) {
        0 => bytes.truncate(place),
        1 => bytes.insert(place, random.u8(..)),
        _ => {}
    }
    bytes
}

fn check(count: u64) {
    let (seeds, folder) = (seeds(), Folder::with(""));
    let (mut compiled, mut failures) = (0, Vec::new());
    for seed in 0..count {
        let mut random = Rng::with_seed(seed);
        let bytes = mutate(&seeds, &mut random);
        folder.write("in.clif", &bytes);
        let level = if random.bool() { "none" } else { "speed" };
        let output =
            folder.run(&format!("{COMMAND} --set enable_checkers --set opt_level={level}"));
        let message = String::from_utf8_lossy(&output.stderr);
        let is_refusal = output.status.code() == Some(1)
            && message.starts_with("Error: in.clif:")
            && !message.contains("internal error");
        compiled += u64::from(output.status.success());
        if !output.status.success() && !is_refusal {
            let text = String::from_utf8_lossy(&bytes);
            failures.push(format!("seed {seed}, {level}: {}\n{message}{text}", output.status));
        }
    }
    println!("{compiled} of {count} files compiled");
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    assert!(compiled > count / 20, "too few files reach the backend");
}

#[test]
fn a_few_files() {
    check(200);
}

#[test]
#[ignore = "a long run"]
fn ten_thousand_files() {
    check(10_000);
}
