//! Which parts a flow crosses, and in which direction.

use smallvec::SmallVec;

use super::{EndpointId, Field, Flow};
use crate::acceptance::model::topology::{CableId, DeviceId, Hop, Map};
use crate::acceptance::record::evidence::Role;

/// One direction of one part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Element {
    Endpoint(EndpointId, Role),
    /// Of a cable between switches.
    Hop(Hop),
}

pub type Path = SmallVec<[Element; 10]>;

/// A part in both of its directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site {
    Cable(CableId),
    Endpoint(EndpointId),
    Switch(DeviceId),
}

impl Element {
    pub fn site(self) -> Site {
        match self {
            Self::Endpoint(endpoint, _) => Site::Endpoint(endpoint),
            Self::Hop(hop) => Site::Cable(hop.cable()),
        }
    }
}

impl Field {
    /// The switches, where their tables say which way a flow goes.
    pub fn routed_map(&self) -> Option<&Map> {
        self.switches.routed_map()
    }

    pub fn element(&self, endpoint: EndpointId, role: Role) -> Element {
        Element::Endpoint(endpoint, if self.is_symmetric { Role::Source } else { role })
    }

    pub fn element_count(&self) -> usize {
        2 * self.endpoints.len() + self.routed_map().map_or(0, |map| map.topology.hop_count())
    }

    /// Numbers the elements from zero, up to `element_count`.
    pub fn index(&self, element: Element) -> usize {
        match element {
            Element::Endpoint(endpoint, role) => 2 * endpoint + role as usize,
            Element::Hop(hop) => 2 * self.endpoints.len() + hop.index(),
        }
    }

    /// The hops between switches that a flow's data is certain to cross. Empty where the tables do not say.
    pub fn hops(&self, flow: Flow) -> SmallVec<[Hop; 8]> {
        let mut hops = SmallVec::new();
        for (pair, map) in self.port_pairs(flow).filter_map(|pair| Some((pair, self.routed_map()?))) {
            hops.extend(map.between_switches(pair).into_iter().flatten());
        }
        hops
    }

    /// False only if the element is on neither the flow's way nor the way back. It is far quicker than listing them.
    pub fn may_cross(&self, flow: Flow, element: Element) -> bool {
        let (Element::Hop(hop), Some(map)) = (element, self.routed_map()) else { return true };
        self.port_pairs(flow).any(|(from, to)| map.sends_over((from, to), hop) || map.sends_over((to, from), hop))
    }

    /// Whether the tables give the flow's whole way, and the switches' data counters have not belied them.
    pub fn is_path_certain(&self, flow: Flow) -> bool {
        let map = self.routed_map().filter(|_| self.switches.are_counted);
        map.is_some_and(|map| self.port_pairs(flow).next().is_some_and(|pair| map.between_switches(pair).is_some()))
    }

    /// A sum over several rails says nothing of any one cable, so it crosses none.
    fn add_hops(&self, flow: Flow, elements: &mut Path) {
        if self.endpoints[flow.from].ports.len() == 1 {
            elements.extend(self.hops(flow).into_iter().map(Element::Hop));
        }
    }

    /// What a flow's data crosses.
    pub fn path(&self, flow: Flow) -> Path {
        let mut elements = Path::new();
        elements.extend(Role::BOTH.map(|role| self.element(flow.end(role), role)));
        self.add_hops(flow, &mut elements);
        elements
    }

    /// What has to work for anything to arrive: the data's way, and that of its acknowledgements.
    pub fn round_trip(&self, flow: Flow) -> Path {
        self.there_and_back(flow, self.path(flow))
    }

    /// Makes the round trip of a flow out of its path.
    pub fn there_and_back(&self, flow: Flow, mut path: Path) -> Path {
        path[..2].copy_from_slice(&flow.ends().map(|endpoint| Element::Endpoint(endpoint, Role::Source)));
        if !self.both_ways {
            self.add_hops(flow.reversed(), &mut path);
        }
        path
    }
}
