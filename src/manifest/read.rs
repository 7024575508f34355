//! Reads a manifest section by section, going on past each problem so that all are reported at once.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::ensemble::RunIndex;
use super::grid::{Cell, Grid, Layers};
use super::names::{self, Names};
use super::node::{Node, shown};
use super::table::Known;
use super::{
    Baseline, DICTIONARY, DataFiles, EnsembleSpec, MOST_RUNS, Part, Recipe, RunSpec, Systems, TableSpec,
    aliases, schema, sources, validate,
};
use crate::diagnostic::{Diagnostic, Diagnostics, Location};
use crate::digest::Digest;

/// What the command line changes in a manifest.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Where relative data paths start, if not at the manifest's folder.
    pub data_dir: Option<PathBuf>,
    /// `KEY=VALUE` settings for every sweep.
    pub set: Vec<String>,
}

/// Which finished runs keep their weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeepWeights {
    #[default]
    All,
    /// Those that an ensemble, a sweep's best cell or another run needs.
    Needed,
}

/// An experiment, checked and expanded.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub path: PathBuf,
    /// Where relative model paths start.
    pub folder: PathBuf,
    pub name: String,
    /// Seeds folds, weight searches and intervals.
    pub seed: u64,
    pub keep_weights: KeepWeights,
    pub data: DataFiles,
    pub runs: Vec<RunSpec>,
    pub ensembles: Vec<EnsembleSpec>,
    pub baselines: Vec<Baseline>,
    pub tables: Vec<TableSpec>,
    pub overrides: Overrides,
    written: Written,
}

/// For each cell, where its settings were written.
type Written = HashMap<String, Vec<(String, Location)>>;

fn location(written: &Written, run: &RunSpec, key: &str) -> Option<Location> {
    written.get(&run.cell)?.iter().find(|(written, _)| written == key).map(|(_, at)| at.clone())
}

impl Manifest {
    /// Reads and checks the manifest at `path`. Its data and models need not exist.
    pub fn read(path: &Path, overrides: &Overrides) -> Result<Self> {
        let root = Node::read(path)?;
        let mut reader =
            Reader { root: &root, problems: validate::problems(&root, schema()), names: Names::default() };
        let manifest = reader.manifest(path, overrides);
        let mut problems = Diagnostics::default();
        let place = |problem: &Diagnostic| problem.location.as_ref().map(|at| (at.line, at.column));
        reader.problems.into_iter().sorted_by_key(place).for_each(|problem| problems.push(problem));
        problems.check()?;
        Ok(manifest.expect("a part that cannot be read leaves a problem"))
    }

    /// Reports the data files that are missing.
    pub fn check_files(&self) -> Result<()> {
        Ok(self.data.check_files()?)
    }

    /// Where `run`'s value of a setting was written: `None` if it came from `--set` or the recipe.
    pub fn location(&self, run: &RunSpec, key: &str) -> Option<Location> {
        location(&self.written, run, key)
    }

    /// Identifies the runs and ensembles that the manifest asks for, whatever its comments and tables
    /// and wherever it and its data lie.
    pub fn fingerprint(&self) -> Digest {
        let hashed = |run: &RunSpec| {
            let mut hashed = json!(RunSpec { over_seeds: None, ..run.clone() });
            hashed["settings"] = run.settings.in_fingerprint().into();
            hashed
        };
        let runs = self.runs.iter().map(hashed).collect_vec();
        let digest = Digest::of(&(&self.name, self.seed, &self.data.digest, runs, &self.ensembles));
        self.baselines.iter().fold(digest, |digest, baseline| Digest::of(&(digest, &baseline.digest)))
    }

    pub fn systems(&self) -> Systems<'_> {
        Systems { runs: &self.runs, ensembles: &self.ensembles }
    }

    /// Each model of the runs and baselines, with any tokenizer of its own.
    pub fn models(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let of_runs = self.runs.iter().map(|run| (&*run.settings.model, run.settings.tokenizer.as_deref()));
        of_runs
            .chain(self.baselines.iter().filter_map(|baseline| Some((baseline.model.as_deref()?, None))))
            .unique()
    }

    /// The manifest and every path that it names, none of which an output may replace.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let models = self.models().flat_map(|(model, tokenizer)| tokenizer.into_iter().chain([model]));
        self.data
            .paths()
            .cloned()
            .chain(models.map(|name| self.folder.join(name)))
            .chain([self.path.clone()])
            .collect()
    }
}

/// Sections that break the schema are already among the problems. They are skipped, along with
/// whatever refers to them, so that one mistake gives one message.
struct Reader<'a> {
    root: &'a Node,
    problems: Vec<Diagnostic>,
    names: Names<'a>,
}

impl<'a> Reader<'a> {
    fn manifest(&mut self, path: &Path, overrides: &Overrides) -> Option<Manifest> {
        let root = self.root;
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = name_of(root).unwrap_or(&stem).to_owned();
        self.keep(names::check(&name, root));
        let seed = root.get("seed").and_then(|seed| seed.scalar()?.as_u64());
        let seed = seed.unwrap_or(Recipe::Default.settings().seed);
        let data_folder = overrides.data_dir.as_deref().unwrap_or(folder);
        let data = root.get("data").filter(|data| fits(data, rule("data")));
        let mut data = data.and_then(|data| self.keep(DataFiles::read(data, data_folder)));

        let lexicon = root.get("data").and_then(|data| data.get("lexicon"));
        if let Some(lexicon) = lexicon {
            let claimed = self.names.claim(DICTIONARY, lexicon);
            self.keep(claimed);
        }
        let mut cells = self.cells(&overrides.set);
        let written: Written = cells.iter().map(|cell| (cell.name.clone(), cell.written.clone())).collect();
        self.find_sources(&mut cells, &written);
        let runs = cells.iter().flat_map(|cell| cell.runs.clone()).collect_vec();
        data.iter().for_each(|data| self.check_data(&runs, data, &written));
        let mut ensembles = self.ensembles(&runs);
        let mut none_skipped = !runs.is_empty()
            && self.skipped_sweeps(&runs).is_empty()
            && ensembles.len() == root.items_of("ensemble").len();
        let systems = none_skipped.then_some(Systems { runs: &runs, ensembles: &ensembles });
        systems.into_iter().for_each(|systems| self.check_teachers(systems, &written));
        let cascades = self.cascades(systems);
        none_skipped &= cascades.len() == root.items_of("cascade").len();
        ensembles.extend(cascades);
        let baselines = self.baselines(data.as_mut(), data_folder);

        let others = root.items_of("baseline").iter().filter_map(name_of).chain(lexicon.map(|_| DICTIONARY));
        let rows = Systems { runs: &runs, ensembles: &ensembles }.rows(others.map(String::from).collect());
        let known = data.as_ref().filter(|_| none_skipped).map(|data| Known {
            rows: &rows,
            sweeps: runs
                .iter()
                .filter(|run| run.part != Part::TrainAndDev)
                .map(|run| &*run.sweep)
                .dedup()
                .collect(),
            tests: data.test.names().collect(),
        });
        let tables = self.tables(known, &cells);
        let keep_weights =
            root.get("keep_weights").and_then(|node| node.deserialize().ok()).unwrap_or_default();
        let (path, folder, data, overrides) = (path.to_owned(), folder.to_owned(), data?, overrides.clone());
        Some(Manifest {
            path,
            folder,
            name,
            seed,
            keep_weights,
            data,
            runs,
            ensembles,
            baselines,
            tables,
            overrides,
            written,
        })
    }

    fn cells(&mut self, set: &[String]) -> Vec<Cell> {
        let root = self.root;
        let set = Node::of_arguments(set, &mut self.problems);
        self.problems.extend(validate::problems(&set, rule("defaults")));
        let defaults = root.get("defaults");
        let shared_fit = defaults.into_iter().chain([&set]).all(|layer| fits(layer, rule("defaults")));
        let layers = Layers {
            seed: root.entries().iter().find(|entry| entry.key == "seed" && fits(&entry.node, rule("seed"))),
            defaults: defaults.map_or(&[], Node::entries),
            overrides: set.entries(),
        };

        let (mut grids, mut refits) = (Vec::new(), Vec::new());
        for sweep in root.items_of("sweep") {
            let Some(name) = self.claim_name(sweep) else { continue };
            if shared_fit && fits(sweep, &rule("sweep")["items"]) {
                if sweep.get("refit").is_some() {
                    refits.push((name, sweep));
                    continue;
                }
                let grid = Grid::new(name, sweep, &layers);
                let problems = grid.problems();
                if problems.is_empty() {
                    grids.push((name, sweep, grid));
                }
                self.problems.extend(problems);
            }
        }
        let total = grids.iter().map(|(.., grid)| grid.size()).fold(0, u64::saturating_add);
        if total > MOST_RUNS.into()
            && let Some((_, sweep, grid)) = grids.iter().max_by_key(|(.., grid)| grid.size())
        {
            let problem =
                format!("makes {} of the manifest's {total} runs, and the limit is {MOST_RUNS}", grid.size());
            let help = "shorten its axes, or split the manifest; manifests can share a store";
            self.problems.push(sweep.problem(problem).help(help));
            return Vec::new();
        }

        let mut cells = Vec::new();
        for (name, sweep, grid) in grids {
            cells.extend(self.claim_cells(name, sweep, grid.cells()));
        }
        let (runs, mut refitted) = (cells.iter().flat_map(|cell| &cell.runs).collect_vec(), Vec::new());
        let skipped = self.skipped_sweeps(runs.iter().copied());
        for &(name, sweep) in &refits {
            let is_other = |skipped: &&str| refits.iter().all(|(refit, _)| refit != skipped);
            if !skipped
                .iter()
                .copied()
                .filter(is_other)
                .any(|skipped| sweep.nearest("refit").as_str() == Some(skipped))
            {
                refitted.extend(self.claim_cells(name, sweep, sources::refit_cells(name, sweep, &runs)));
            }
        }
        cells.extend(refitted);
        let order: HashMap<_, _> = root.items_of("sweep").iter().map(name_of).zip(0..).collect();
        cells.sort_by_key(|cell| order[&Some(&*cell.runs[0].sweep)]);
        cells
    }

    /// The cells of the sweep `name`, if their names and their runs' are free.
    fn claim_cells(
        &mut self,
        name: &str,
        sweep: &'a Node,
        cells: Result<Vec<Cell>, Diagnostic>,
    ) -> Vec<Cell> {
        let cells = self.keep(cells).unwrap_or_default();
        let made = cells
            .iter()
            .flat_map(|cell| [&cell.name].into_iter().chain(cell.runs.iter().map(|run| &run.name)).dedup());
        let claimed = made.filter(|made| *made != name).try_for_each(|made| self.names.claim(made, sweep));
        self.keep(claimed).map_or_else(Vec::new, |()| cells)
    }

    fn find_sources(&mut self, cells: &mut [Cell], written: &Written) {
        let runs = cells.iter().flat_map(|cell| &cell.runs).collect_vec();
        let is_whole = self.skipped_sweeps(runs.iter().copied()).is_empty();
        let found = cells.iter().map(|cell| {
            let (run, init) = (&cell.runs[0], cell.runs[0].settings.init.as_ref().filter(|_| is_whole)?);
            let sources = sources::init_sources(run, init, &runs);
            Some(sources.map_err(|problem| problem.at(location(written, run, "init"))))
        });
        for (found, cell) in found.collect_vec().into_iter().zip(cells) {
            if let Some(sources) = found.and_then(|found| self.keep(found)) {
                cell.runs.iter_mut().for_each(|run| run.sources = sources.clone());
            }
        }
    }

    /// Checks that [data] has what the runs' settings need.
    fn check_data(&mut self, runs: &[RunSpec], data: &DataFiles, written: &Written) {
        let parts = || data.train.names().filter(|name| !name.is_empty());
        for run in runs.iter().unique_by(|run| &run.settings.train) {
            if let Some(part) = run.settings.train.iter().find(|part| !parts().contains(part.as_str())) {
                let problem = Diagnostic::new(format!("train has no part \"{}\"", shown(part)));
                let problem =
                    problem.help("name its parts in [data], as in `train = { forum = \"forum.jsonl\" }`");
                self.problems.push(problem.suggest(part, parts()).at(location(written, run, "train")));
            }
        }
        if let Some(run) = runs.iter().find(|run| !data.has_dev() && !run.part.trains_on_dev()) {
            let problem = self
                .root
                .nearest("data")
                .problem(format!("needs `dev`, since \"{}\" has no folds", run.sweep));
            self.problems
                .push(problem.help("give a path, or a share of train to hold out, such as `dev = 0.1`"));
        }
    }

    fn baselines(&mut self, mut data: Option<&mut DataFiles>, folder: &Path) -> Vec<Baseline> {
        let mut baselines = Vec::new();
        for node in self.root.items_of("baseline") {
            self.claim_name(node);
            if let Some(data) = data.as_deref_mut().filter(|_| fits(node, &rule("baseline")["items"])) {
                baselines.extend(self.keep(Baseline::read(node, data, folder)));
            }
        }
        baselines
    }

    fn ensembles(&mut self, runs: &[RunSpec]) -> Vec<EnsembleSpec> {
        let root = self.root;
        let index = RunIndex::new(runs);
        let skipped = self.skipped_sweeps(runs);
        let uses_skipped = |node: &Node| {
            let mut of = node.items_of("of").iter().filter_map(Node::as_str);
            runs.is_empty() || of.any(|name| skipped.iter().any(|sweep| name.starts_with(sweep)))
        };
        let mut ensembles = Vec::new();
        for node in root.items_of("ensemble") {
            self.claim_name(node);
            if fits(node, &rule("ensemble")["items"]) && !uses_skipped(node) {
                match index.ensemble(node) {
                    Ok(ensemble) => ensembles.push(ensemble),
                    Err(problems) => self.problems.extend(problems),
                }
            }
        }
        ensembles
    }

    fn check_teachers(&mut self, systems: Systems, written: &Written) {
        let teachers = systems.runs.iter().filter_map(|run| run.settings.teacher.as_deref()).unique();
        let teachers = teachers.filter_map(|name| Some((name, systems.named(name).ok()?.runs))).collect();
        if let Some(run) = sources::in_a_circle(systems.runs, &teachers) {
            let problem =
                Diagnostic::new(format!("\"{}\" would start from weights that need its own", run.cell));
            let help = "give `init` in the later [[sweep]] alone";
            self.problems.push(problem.at(location(written, run, "init")).help(help));
        }
        let students = systems.runs.iter().filter_map(|run| Some((run, run.settings.teacher.as_ref()?)));
        let students =
            students.unique_by(|(run, teacher)| (*teacher, run.settings.folds, run.settings.word_rules()));
        let checked =
            students.filter_map(|(run, teacher)| Some((run, systems.check_teacher(run, teacher).err()?)));
        let problems = checked.map(|(run, problem)| problem.at(location(written, run, "teacher")));
        self.problems
            .extend(problems.unique_by(|problem| problem.location.as_ref().map(|at| (at.line, at.column))));
    }

    /// None can be read unless the `systems` are all known.
    fn cascades(&mut self, systems: Option<Systems>) -> Vec<EnsembleSpec> {
        let mut cascades = Vec::new();
        for node in self.root.items_of("cascade") {
            self.claim_name(node);
            if let Some(systems) = systems.filter(|_| fits(node, &rule("cascade")["items"])) {
                cascades.extend(self.keep(systems.cascade(node)));
            }
        }
        cascades
    }

    /// Tables are checked only if all that they may name is `known`.
    fn tables(&mut self, known: Option<Known>, cells: &[Cell]) -> Vec<TableSpec> {
        // A table may share the name of the sweep or ensemble that it shows.
        self.names = Names::default();
        let mut tables = Vec::new();
        for node in self.root.items_of("table") {
            let named = self.claim_name(node).is_some();
            if fits(node, &rule("table")["items"])
                && let Some(mut table) = self.keep(node.deserialize::<TableSpec>())
            {
                if let Some(known) = known.as_ref().filter(|_| named) {
                    aliases::resolve(&mut table, cells, known.rows);
                    self.keep(table.check(known).map_err(|problem| problem.at(node.location.clone())));
                }
                tables.push(table);
            }
        }
        tables
    }

    /// The names of the sweeps that made no runs; empty for one that has no name.
    fn skipped_sweeps<'r>(&self, runs: impl IntoIterator<Item = &'r RunSpec>) -> Vec<&'a str> {
        let expanded: HashSet<&str> = runs.into_iter().map(|run| run.sweep.as_str()).collect();
        let names = self.root.items_of("sweep").iter().map(|sweep| name_of(sweep).unwrap_or_default());
        names.filter(|name| !expanded.contains(name)).collect()
    }

    fn claim_name(&mut self, owner: &'a Node) -> Option<&'a str> {
        let name = name_of(owner)?;
        let claimed = self.names.claim(name, owner);
        self.keep(claimed).map(|()| name)
    }

    fn keep<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|problem| self.problems.push(problem)).ok()
    }
}

fn name_of(table: &Node) -> Option<&str> {
    table.get("name")?.as_str()
}

fn rule(key: &str) -> &'static Json {
    &schema()["properties"][key]
}

fn fits(node: &Node, rule: &Json) -> bool {
    validate::problems(node, rule).is_empty()
}
