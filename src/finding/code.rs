//! The table of everything that a finding can say. Scripts and waivers match on these names.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Check;

/// Each row is `Variant "name" Check "what it means" "what to try, cheapest first";`.
macro_rules! codes {
    ($($variant:ident $name:literal $check:ident $meaning:literal $advice:literal;)*) => {
        /// The kind of a finding. Unlike its message, this stays the same from run to run and release to release.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(strum::VariantNames)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $meaning] #[serde(rename = $name)] #[strum(serialize = $name)] $variant,)*
            /// The finding was stored before there were codes.
            #[default]
            #[serde(rename = "unrecorded")]
            #[strum(serialize = "unrecorded")]
            Unrecorded,
        }

        pub(crate) const CODES: &[Row] =
            &[$(Row { code: Code::$variant, check: Check::$check, meaning: $meaning, advice: $advice },)*];
    };
}

pub(crate) struct Row {
    pub code: Code,
    pub check: Check,
    pub meaning: &'static str,
    pub advice: &'static str,
}

impl Code {
    pub(crate) fn row(self) -> Option<&'static Row> {
        CODES.get(self as usize)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

codes! {
    // The run itself.
    RunInterrupted "run.interrupted" Plan "The run was stopped before its end" "go on with `shakedown run PLAN --resume`";

    // The nodes' facts.

    // Commands and jobs.

    // Switches and their cables.
    FabricUnseen "fabric.unseen" FabricLink "The switches or their routes could not be read" "";
    FabricSaved "fabric.saved" FabricLink "The switches were read from a file, which has no counters" "";
    FabricLacksPorts "fabric.lacks-ports" FabricLink "The fabric does not show some of the tested ports"
        "they may be virtual functions, on another subnet, or newer than the capture";
    FabricLacksNodes "fabric.lacks-nodes" FabricLink "topology.conf does not list some of the tested nodes" "add them to the file";
    CaptureDamaged "capture.damaged" FabricLink "A capture has lines that were skipped, or is cut short" "";
    CapturePartial "capture.partial" FabricLink "A capture or sweep leaves out cables or their speeds"
        "capture again with `ibnetdiscover > FILE`, since a terminal wraps and drops lines";
    RoutesPartial "routes.partial" FabricLink "The forwarding tables have gaps"
        "read them again; if it stays, see the subnet manager's log";
    RoutesStale "routes.stale" FabricLink "The saved routes are for other LIDs" "save the capture and the routes again";
    RoutesNeeded "routes.needed" FabricLink "`pairs: cover` had no routes to go by" "give fabric.routes, or choose other pairs";
    CableDegraded "cable.degraded" FabricLink "A cable trained at a lower speed or width than it should"
        "reseat and clean both ends, swap the cable, then check the ports' width and split settings";
    CableSlow "cable.slow" FabricLink "A cable between switches carries less than its link should"
        "reseat and clean both ends, swap the cable, then try other switch ports";
    CableErrors "cable.errors" Counters "A switch port counted errors on its cable" "reseat and clean both ends, then swap the cable";
    CablesTrained "cables.trained" FabricLink "The cables run at the speed and width that they should" "";
    CablesAlikeLow "cables.alike-low" FabricLink "A group of cables runs below what it could, which may be intended"
        "state the slowest link that was ordered";
    CablesUnknownSpeed "cables.unknown-speed" FabricLink "The capture gives no known speed for some cables"
        "capture with a newer infiniband-diags; old ones print ??? for speeds that came after them";
    CablesCrossed "cables.crossed" FabricLink "Tests crossed every cable between switches" "";
    CablingAsListed "cabling.as-listed" Cabling "Every cable is where the list says" "";
    CablingSwapped "cabling.swapped" Cabling "Two cables have traded places" "exchange the plugs";
    CablingMisplaced "cabling.misplaced" Cabling "A cable goes to another port than the list says" "move the cable, or correct the list";
    CablingMissing "cabling.missing" Cabling "A listed cable is not up"
        "check that both ends are powered and plugged in, then swap the cable";
    CablingUnlisted "cabling.unlisted" Cabling "The list leaves out a cable" "add to the list what belongs there, and unplug the rest";
    CablingUncompared "cabling.uncompared" Cabling "A partial capture left cables that could not be compared" "use a whole capture";
    CablingStrayRail "cabling.stray-rail" Cabling "A host's rails go to other leaves than its neighbours' do"
        "compare this host's cables with the next host's; traffic between like rails may cross a spine";
    CablingShortLeaf "cabling.short-leaf" Cabling "A leaf has fewer uplinks than like leaves"
        "look for unlit ports on this leaf with `iblinkinfo`";
    SwitchDiscards "switch.discards" Counters "A switch port discarded packets" "look for congestion or a stalled receiver beyond this port";
    SwitchCountersSteady "switch-counters.steady" Counters "No switch port's error counters rose" "";
    SwitchCountersUnseen "switch-counters.unseen" Counters "Some or all of the switches' counters could not be read"
        "`ibqueryerrors --switch` names the switches that do not answer";
    SwitchCountersFull "switch-counters.full" Counters "A switch's counter is stuck at its maximum" "clear them with `ibqueryerrors -k`";
    ManagerFound "manager.found" SubnetManager "One subnet manager is master" "";
    ManagerAbsent "manager.absent" SubnetManager "No subnet manager is master"
        "start opensm on one node, or enable the subnet manager of a managed switch";
    ManagerContested "manager.contested" SubnetManager "Several subnet managers claim to be master"
        "give them the same SM key and different priorities, or stop all but one";
    ManagerUnseen "manager.unseen" SubnetManager "The subnet manager could not be asked" "";

    // Traffic.

    // History and waivers.
    HistoryHeld "history.held" Regression "Nothing has become slower" "";
    HistoryShort "history.short" Regression "Earlier runs set no standard for these ports" "";
    BaselineUnfit "baseline.unfit" Regression "The baseline cannot be compared with this run"
        "use the same nodes, size, duration, queue pairs and rdma section in both";
    PortSlower "port.slower" Regression "A port is slower than in the run that it is compared with"
        "confirm it with `run --retest`; check that the node is idle, and what has changed on it; then reseat the cable and the card";
    PairsSlower "pairs.slower" Regression "Pairs are slower than in the run that they are compared with, and no one port accounts for it"
        "look for what they share: an uplink, a firmware, driver, BIOS or switch change, or other traffic";
    NodeChanged "node.changed" Regression "A kernel, card, firmware, link or PCIe slot differs from the last run"
        "if this was not planned, find out what did it";
    PortFlapped "port.flapped" Regression "A link went down and came back since the last run"
        "read the node's dmesg; reseat the cable, clean or swap it, then try another switch port";
    NodeGone "node.gone" Regression "A node that earlier runs reached is missing"
        "put it back; to accept that it has gone, add it to the plan's `exclude`, or set regression.since";
    PortGone "port.gone" Regression "A port that earlier runs tested is missing or down"
        "check its card with lspci, its cable and its switch; to accept that it has gone, set regression.since";
    TestGone "test.gone" Regression "A test that earlier runs of the plan had did not run"
        "put it back in the plan; to accept that it has gone, set regression.since";
    WaiverUnused "waiver.unused" Plan "A waiver matched no failure" "remove it if the fault is mended";
}
