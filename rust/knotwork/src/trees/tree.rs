//! A fitted binary tree: its nodes, the walk from root to leaf, and its text.

use serde::{Deserialize, Serialize};

use super::condition::{Condition, Test, merged};
use super::describe;
use super::grow::Grown;
use crate::error::intact;
use crate::num::simd::prefetch;
use crate::report::{Attribute, Table, text};
use crate::{Block, Exec, Frame, Notice, Result, Schema};

/// Unless a depth is asked for, a printed tree has only the levels that fit in this many nodes.
const NODES_SHOWN: usize = 2000;

/// The question that a node asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    /// Rows that satisfy it go to the next node in the list.
    pub condition: Condition,
    /// The index of the node to which the other rows go.
    pub right: usize,
}

/// A node of a [`Tree`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    /// The number of training rows that reached it.
    pub rows: usize,
    /// `None` for a leaf.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
}

/// A node as the walk reads it, in a quarter of a cache line.
#[derive(Clone, Copy, Debug)]
struct Step {
    /// NaN if the condition is anything but an upper limit.
    threshold: f64,
    column: u32,
    /// 0 for a leaf.
    right: u32,
}

/// How a tree is printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    /// One rule for each leaf, in place of an indented tree.
    pub rules: bool,
    /// The deepest level shown. By default, the deepest that keeps the text to 2,000 nodes.
    pub max_depth: Option<usize>,
}

/// A binary tree of conditions. Its model holds what each node predicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tree {
    nodes: Vec<Node>,
    #[serde(skip)]
    steps: Vec<Step>,
}

impl Tree {
    /// The rough time of one row's walk, in nanoseconds.
    pub const COST: f64 = 40.0;

    pub(super) fn new(grown: Vec<Grown>) -> Self {
        let node = |grown: Grown| Node {
            rows: grown.rows.len(),
            split: grown.split.map(|own| Split { condition: own.condition, right: own.right }),
        };
        Self::of(grown.into_iter().map(node).collect())
    }

    fn of(nodes: Vec<Node>) -> Self {
        let step = |node: &Node| match &node.split {
            None => Step { threshold: f64::NAN, column: 0, right: 0 },
            Some(Split { condition, right }) => Step {
                threshold: if let Test::AtMost(limit) = condition.test { limit } else { f64::NAN },
                column: condition.column as u32,
                right: *right as u32,
            },
        };
        Self { steps: nodes.iter().map(step).collect(), nodes }
    }

    /// Checks a stored tree, and makes it ready to walk.
    pub(super) fn restore(self, schema: &Schema) -> Result<Self> {
        let mut waiting = vec![0];
        for (index, node) in self.nodes.iter().enumerate() {
            intact(waiting.pop() == Some(index), "a tree's nodes in preorder")?;
            if let Some(split) = &node.split {
                split.condition.check(schema)?;
                waiting.extend([split.right, index + 1]);
            }
        }
        intact(waiting.is_empty() && u32::try_from(self.nodes.len()).is_ok(), "a whole tree")?;
        Ok(Self::of(self.nodes))
    }

    /// The nodes in preorder: the root, its left subtree, then its right subtree.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The number of leaves.
    pub fn leaves(&self) -> usize {
        self.nodes.len().div_ceil(2)
    }

    /// The depth of each node. The root's is 0.
    pub fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            if let Some(split) = &node.split {
                (depths[index + 1], depths[split.right]) = (depths[index] + 1, depths[index] + 1);
            }
        }
        depths
    }

    /// The child of `node` for a row whose coded values `entry` gives, or `None` at a leaf.
    #[inline(always)]
    pub fn child(&self, node: usize, entry: impl Fn(usize) -> f64) -> Option<usize> {
        let step = self.steps[node];
        (step.right != 0).then(|| self.follow(node, step, entry(step.column as usize)))
    }

    #[inline(always)]
    fn follow(&self, node: usize, step: Step, value: f64) -> usize {
        if value.is_nan() | step.threshold.is_nan() {
            return self.ask(node, value);
        }
        std::hint::select_unpredictable(value <= step.threshold, node + 1, step.right as usize)
    }

    /// Out of line, or the compiler merges it with the plain comparison into one unpredictable branch.
    #[inline(never)]
    fn ask(&self, node: usize, value: f64) -> usize {
        let Some(Split { condition, right }) = &self.nodes[node].split else { return node };
        std::hint::select_unpredictable(condition.holds(value), node + 1, *right)
    }

    /// Calls `found(row, node)` with the leaf that each row of `block` reaches.
    #[inline(always)]
    pub fn descend(&self, block: Block<'_>, mut found: impl FnMut(usize, usize)) {
        if block.rows() == 1 {
            let mut node = 0;
            while let Some(child) = self.child(node, |column| block.get(0, column)) {
                node = child;
            }
            return found(0, node);
        }
        // All rows take one step at a time, so that their waits for memory overlap.
        let mut nodes = [0_u32; Block::MAX_ROWS];
        let mut active: [[u32; 2]; Block::MAX_ROWS] = std::array::from_fn(|row| [row as u32, 0]);
        let (steps, mut count) =
            (&self.steps[..], if self.nodes.len() > 1 { block.rows() } else { 0 });
        while count > 0 {
            for [row, node] in &mut active[..count] {
                let step = steps[*node as usize];
                let value = block.get(*row as usize, step.column as usize);
                *node = self.follow(*node as usize, step, value) as u32;
                prefetch(steps, *node as usize);
            }
            let mut kept = 0;
            for at in 0..count {
                let [row, node] = active[at];
                (nodes[row as usize], active[kept]) = (node, [row, node]);
                kept += usize::from(steps[node as usize].right != 0);
            }
            count = kept;
        }
        (0..block.rows()).for_each(|row| found(row, nodes[row] as usize));
    }

    /// Writes the index of the leaf that each row of `x` reaches, or -1 for a row that cannot be
    /// scored. `schema` is that of the tree's model.
    pub fn apply(
        &self,
        schema: &Schema,
        x: &Frame<'_>,
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<Vec<Notice>> {
        schema.coder(x)?.map(exec, Self::COST, &[-1.0], out, &|_, block, out| {
            self.descend(block, |row, node| out[row] = node as f64);
        })
    }

    /// Each leaf's index and the conditions that lead to it, merged by column.
    pub fn rules(&self) -> Vec<(usize, Vec<Condition>)> {
        self.rules_to(usize::MAX)
    }

    fn rules_to(&self, max_depth: usize) -> Vec<(usize, Vec<Condition>)> {
        let (mut rules, mut waiting) = (Vec::new(), vec![(0, 0, Vec::new())]);
        while let Some((node, depth, path)) = waiting.pop() {
            let Some(split) = self.nodes[node].split.as_ref().filter(|_| depth < max_depth) else {
                rules.push((node, path));
                continue;
            };
            let sides = [(split.right, &split.condition.negated()), (node + 1, &split.condition)];
            for (child, condition) in sides {
                waiting.push((child, depth + 1, merged(path.iter().chain([condition]))));
            }
        }
        rules
    }

    /// The tree as text, with `outcome(node)` at each leaf.
    pub(super) fn text(
        &self,
        layout: Layout,
        schema: &Schema,
        outcome: &dyn Fn(usize) -> String,
    ) -> String {
        let mut depths = self.depths();
        let max_depth = layout.max_depth.unwrap_or_else(|| match depths.len() > NODES_SHOWN {
            true => *depths.select_nth_unstable(NODES_SHOWN).1 - 1,
            false => usize::MAX,
        });
        let ending = |node: usize| {
            let rows = text::count(self.nodes[node].rows, "row");
            match self.nodes[node].split {
                None => format!("{}  [{rows}]", outcome(node)),
                Some(_) => format!("...  [{rows}, split further]"),
            }
        };
        let mut lines = Vec::new();
        if layout.rules || max_depth == 0 || self.nodes.len() == 1 {
            for (number, (node, conditions)) in (1..).zip(self.rules_to(max_depth)) {
                let conditions = describe::all_of(&conditions, schema);
                lines.push(format!("Rule {number}\n  if {conditions}\n  then {}", ending(node)));
            }
            return lines.join("\n");
        }
        let mut waiting = vec![(0, 0, String::new())];
        while let Some((node, depth, line)) = waiting.pop() {
            let Some(split) = self.nodes[node].split.as_ref().filter(|_| depth < max_depth) else {
                lines.push(format!("{line}: {}", ending(node)));
                continue;
            };
            lines.extend((depth > 0).then_some(line));
            let sides = [(split.right, &split.condition.negated()), (node + 1, &split.condition)];
            for (child, condition) in sides {
                let line = "|   ".repeat(depth) + &describe::condition(condition, schema);
                waiting.push((child, depth + 1, line));
            }
        }
        lines.join("\n")
    }

    /// One row for each node, with the condition that leads to its left child.
    pub(super) fn table(&self, schema: &Schema) -> Table {
        let splits = || self.nodes.iter().map(|node| node.split.as_ref());
        let table = Table::default()
            .with("node", 0..self.nodes.len())
            .with("depth", self.depths())
            .with("left", splits().zip(1..).map(|(split, next)| split.map_or(-1_i64, |_| next)))
            .with("right", splits().map(|split| split.map_or(-1, |split| split.right as i64)))
            .with("rows", self.nodes.iter().map(|node| node.rows));
        let conditions: Vec<_> = splits().map(|split| split.map(|own| &own.condition)).collect();
        describe::with_conditions(table, &conditions, schema)
    }

    /// The attributes that every tree has. `outcome(node)` says what a leaf predicts.
    pub(super) fn attribute(
        &self,
        name: &str,
        schema: &Schema,
        outcome: &dyn Fn(usize) -> String,
    ) -> Option<Attribute> {
        Some(match name {
            "n_leaves" => self.leaves().into(),
            "depth" => self.depths().into_iter().max().into(),
            "rules" => {
                let rules = self.rules();
                Table::default()
                    .with("rule", 1..=rules.len())
                    .with("node", rules.iter().map(|rule| rule.0))
                    .with("rows", rules.iter().map(|rule| self.nodes[rule.0].rows))
                    .with("if", rules.iter().map(|rule| describe::all_of(&rule.1, schema)))
                    .with("then", rules.iter().map(|rule| outcome(rule.0)))
                    .into()
            }
            _ => return None,
        })
    }
}
