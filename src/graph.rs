//! Connected components.

/// Each vertex's component, labelled by its lowest member.
pub struct Components {
    labels: Vec<usize>,
    members: Vec<Vec<usize>>,
}

impl Components {
    pub fn of(vertices: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut labels: Vec<usize> = (0..vertices).collect();
        for (a, b) in edges {
            let (a, b) = (root(&mut labels, a), root(&mut labels, b));
            labels[a.max(b)] = a.min(b);
        }
        let mut members = vec![Vec::new(); vertices];
        for vertex in 0..vertices {
            labels[vertex] = root(&mut labels, vertex);
            members[labels[vertex]].push(vertex);
        }
        Self { labels, members }
    }

    pub fn label(&self, vertex: usize) -> usize {
        self.labels[vertex]
    }

    pub fn members(&self, label: usize) -> &[usize] {
        &self.members[label]
    }
}

fn root(parents: &mut [usize], mut vertex: usize) -> usize {
    while parents[vertex] != vertex {
        parents[vertex] = parents[parents[vertex]];
        vertex = parents[vertex];
    }
    vertex
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chains_join_and_loners_stay_alone() {
        let components = Components::of(6, [(5, 3), (1, 4), (3, 4)]);
        assert_eq!(components.members(components.label(5)), [1, 3, 4, 5]);
        assert_eq!(components.members(components.label(2)), [2]);
    }
}
