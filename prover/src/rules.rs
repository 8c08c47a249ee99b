//! The ISLE rules, as the ISLE compiler understands them.

use anyhow::{Error, Result, anyhow, ensure};
use cranelift_isle::error::Errors;
use cranelift_isle::files::Files;
use cranelift_isle::sema::{Rule, Sym, TermEnv, TermId, TypeEnv};
use cranelift_isle::{lexer::Lexer, parser};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

/// Every other file's rules must be proved or listed.
const OTHER_TYPES: [&str; 3] = ["float.isle", "hvx.isle", "vector.isle"];

pub struct Rules {
    pub types: TypeEnv,
    pub terms: TermEnv,
    /// The names of the scalar integer rules.
    pub scalar: BTreeSet<String>,
    /// Those that are not to be proved.
    pub not_covered: BTreeSet<String>,
    /// For each term, by falling priority. ISLE refuses two of one priority that can both match.
    by_term: HashMap<TermId, Vec<Rule>>,
}

impl Rules {
    pub fn read(folder: &Path, manual: &str) -> Result<Rules> {
        let sources =
            hexagon_isle::isle_sources(folder, env!("OUT_DIR").as_ref()).map_err(Error::msg)?;
        let files = Files::from_paths(&sources, &[]);
        let files =
            Arc::new(files.map_err(|(path, error)| anyhow!("{}: {error}", path.display()))?);
        let describe = |errors| anyhow!("{:?}", Errors::new(errors, files.clone()));
        let mut defs = Vec::new();
        for (index, text) in files.file_texts.iter().enumerate() {
            let parsed = Lexer::new(index, text).and_then(parser::parse);
            defs.extend(parsed.map_err(|error| describe(vec![error]))?);
        }
        let mut types = TypeEnv::from_ast(&defs).map_err(describe)?;
        // Unexpanded, the pattern of an instruction keeps its opcode's name.
        let terms = TermEnv::from_ast(&mut types, &defs, false).map_err(describe)?;

        let (mut by_term, mut scalar) = (HashMap::<_, Vec<_>>::new(), BTreeSet::new());
        for rule in &terms.rules {
            by_term.entry(rule.root_term).or_default().push(rule.clone());
            if !OTHER_TYPES.iter().any(|name| sources[rule.pos.file].ends_with(name)) {
                scalar.extend(rule.name.map(|name| types.syms[name.index()].clone()));
            }
        }
        by_term.values_mut().for_each(|rules| rules.sort_by_key(|rule| Reverse(rule.prio)));
        let not_covered = listed_in(manual);
        for name in &not_covered {
            ensure!(scalar.contains(name), "the manual lists `{name}`, which is no scalar rule");
        }
        Ok(Rules { types, terms, scalar, not_covered, by_term })
    }

    pub fn text(&self, symbol: Sym) -> &str {
        &self.types.syms[symbol.index()]
    }

    pub fn term_named(&self, name: &str) -> Option<TermId> {
        self.terms.terms.iter().find(|term| self.text(term.name) == name).map(|term| term.id)
    }

    pub fn of(&self, term: TermId) -> &[Rule] {
        self.by_term.get(&term).map_or(&[], Vec::as_slice)
    }
}

/// The names in the first column of the manual's table under "Not covered".
fn listed_in(manual: &str) -> BTreeSet<String> {
    let section = manual.lines().skip_while(|&line| line != "## Not covered").skip(1);
    let rows = section.take_while(|line| !line.starts_with("## "));
    let cells = rows.filter_map(|line| line.strip_prefix('|')?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}
