//! Disjoint sets of nodes (union-find), each named by its least member.

use super::Labels;

/// No node's parent comes after it, so one pass in order flattens every tree.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sets {
    pub parent: Vec<u32>,
}

impl Sets {
    pub fn new(nodes: usize) -> Self {
        Self { parent: (0..nodes as u32).collect() }
    }

    #[inline(always)]
    pub fn root(&mut self, mut node: usize) -> usize {
        let mut parent = self.parent[node] as usize;
        loop {
            let grandparent = self.parent[parent];
            if grandparent as usize == parent {
                return parent;
            }
            self.parent[node] = grandparent;
            (node, parent) = (parent, grandparent as usize);
        }
    }

    #[inline(always)]
    pub fn join(&mut self, a: usize, b: usize) {
        if self.parent[a] != self.parent[b] {
            let (a, b) = (self.root(a), self.root(b));
            self.parent[a.max(b)] = a.min(b) as u32;
        }
    }

    /// Makes every node's parent its root.
    pub fn flatten(&mut self) {
        for node in 0..self.parent.len() {
            self.parent[node] = self.parent[self.parent[node] as usize];
        }
    }

    pub fn into_labels(self) -> Labels {
        let (mut of, mut count) = (self.parent, 0);
        for node in 0..of.len() {
            let parent = of[node] as usize;
            of[node] = if parent == node { count } else { of[parent] };
            count += u32::from(parent == node);
        }
        Labels { of, count: count as usize }
    }
}
