use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;
use crate::acceptance::model::facts::{GidKind, LinkLayer, Memlock, PortState};
use crate::units::{Bytes, Gbps};

const SLOT: &str = "sys/devices/pci0000:00/0000:00:01.0";
const CARD: &str = "sys/devices/pci0000:00/0000:00:01.0/0000:3b:00.0";
const PORT: &str = "sys/class/infiniband/mlx5_0/ports/1";

struct Tree(TempDir);

impl Tree {
    /// One device, linked to its card as the kernel does it.
    fn new() -> Self {
        let tree = Self(TempDir::new().unwrap());
        let device = format!("{CARD}/infiniband/mlx5_0");
        tree.write(&device, &[("hca_type", "MT4123\n"), ("node_type", "1: CA\n"), ("ports/1/state", "4: ACTIVE\n")]);
        tree.write(CARD, &[("vendor", "0x15b3\n"), ("device", "0x101b\n"), ("class", "0x020700\n")]);
        tree.link(&format!("{device}/device"), CARD);
        tree.link("sys/class/infiniband/mlx5_0", &device);
        tree.link("sys/bus/pci/devices/0000:3b:00.0", CARD);
        tree
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, dir: &str, files: &[(&str, &str)]) {
        files.iter().for_each(|(name, text)| fs::write(self.path(&format!("{dir}/{name}")), text).unwrap());
    }

    fn link(&self, name: &str, target: &str) {
        symlink(self.0.path().join(target), self.path(name)).unwrap();
    }

    /// Another device, on the PCI function in `function`.
    fn add_device(&self, name: &str, function: &str) {
        let device = format!("{function}/infiniband/{name}");
        self.write(&device, &[("ports/1/state", "4: ACTIVE\n")]);
        self.write(function, &[("vendor", "0x15b3\n")]);
        self.link(&format!("{device}/device"), function);
        self.link(&format!("sys/class/infiniband/{name}"), &device);
    }

    /// Makes the port RoCE on `top`, with a rate file that says 100.
    fn make_roce(&self, top: &str) {
        self.write(PORT, &[("link_layer", "Ethernet"), ("rate", "100 Gb/sec (4X EDR)"), ("gids/0", "::ffff:a00:1")]);
        self.write(PORT, &[("gid_attrs/types/0", "RoCE v2"), ("gid_attrs/ndevs/0", top)]);
    }

    fn add_interface(&self, name: &str, function: &str, speed: &str, above: &str) {
        let (dir, carrier) = (format!("sys/class/net/{name}"), if speed == "-1" { "0" } else { "1" });
        self.write(&dir, &[("speed", speed), ("carrier", carrier)]);
        self.write(&dir, &[("statistics/rx_crc_errors", "7"), ("carrier_down_count", "2")]);
        self.link(&format!("{dir}/device"), function);
        self.link(&format!("sys/class/net/{above}/lower_{name}"), &dir);
    }

    fn kinds(&self) -> Vec<DeviceKind> {
        self.probe().devices.iter().map(|device| device.kind).collect()
    }

    fn probe(&self) -> NodeFacts {
        with_devices(host(self.0.path()), self.0.path())
    }

    fn device(&self) -> DeviceFacts {
        self.probe().devices.remove(0)
    }
}

#[test]
fn a_machine_with_no_rdma_has_no_devices() {
    assert_eq!(with_devices(NodeFacts::default(), TempDir::new().unwrap().path()).devices, []);
}

#[test]
fn rates_are_read_in_every_kernels_form() {
    let tree = Tree::new();
    let cases = [("2.5 Gb/sec (1X)", "1xSDR"), ("40 Gb/sec (4X FDR10)\n", "4xFDR10"), ("200 Gb/sec (2X NDR)", "2xNDR")];
    for (rate, link) in cases {
        tree.write(PORT, &[("rate", rate)]);
        assert_eq!(tree.device().ports[0].trained_link().unwrap().to_string(), link);
    }
    tree.write(PORT, &[("link_layer", "Ethernet\n"), ("rate", "40 Gb/sec (4X QDR)\n")]);
    assert_eq!(tree.device().ports[0].trained_link().unwrap().to_string(), "40GbE");
}

#[test]
fn the_pcie_path_is_read_up_to_the_root_port() {
    let tree = Tree::new();
    tree.write(
        CARD,
        &[("current_link_speed", "8.0 GT/s PCIe\n"), ("current_link_width", "8\n"), ("numa_node", "-1\n")],
    );
    tree.write(CARD, &[("max_link_speed", "Unknown\n"), ("max_link_width", "0\n"), ("local_cpulist", "0-1,8\n")]);
    tree.write(SLOT, &[("max_link_speed", "8 GT/s\n"), ("max_link_width", "16\n")]);
    let mut config = [0_u8; 256];
    (config[0x34], config[0x40], config[0x41], config[0x60], config[0x68]) = (0x40, 0x01, 0x60, 0x10, 0x20);
    fs::write(tree.path(&format!("{CARD}/config")), config).unwrap();
    let device = tree.device();
    assert_eq!((device.numa_node, device.local_cpus), (None, vec![0, 1, 8]));
    let pci = device.pci.unwrap();
    assert_eq!((pci.slot(), pci.id.as_str(), pci.max_payload), ("0000:3b:00", "15b3:101b", Some(256)));
    let links: Vec<_> = pci.path.iter().map(|hop| (hop.current, hop.max)).collect();
    assert_eq!(links, [("gen3 x8".parse().ok(), None), (None, "gen3 x16".parse().ok())]);
}

#[test]
fn a_gid_table_with_holes_and_unreadable_entries_keeps_its_indexes() {
    let tree = Tree::new();
    let (empty, ipv4) = ("0000:0000:0000:0000:0000:0000:0000:0000", "0000:0000:0000:0000:0000:ffff:0a00:0001");
    tree.write(PORT, &[("link_layer", "Ethernet"), ("gids/0", empty), ("gids/2", ipv4), ("gids/11", ipv4)]);
    tree.write(PORT, &[("gid_attrs/types/11", "RoCE v2\n"), ("gid_attrs/ndevs/11", "bond0\n")]);
    let [network, mask] = [[10, 0, 0, 0], [255, 255, 252, 0]].map(u32::from_ne_bytes);
    tree.write(
        "proc/net",
        &[("route", &format!("Iface\nbond0\t{network:08X}\t00000000\t0001\t0\t0\t0\t{mask:08X}\t0\n"))],
    );
    let port = tree.device().ports.remove(0);
    let [gid] = &port.gids[..] else { panic!("{:?}", port.gids) };
    assert_eq!((gid.index, gid.kind, gid.prefix_length), (11, GidKind::RoceV2, Some(22)));
    assert_eq!(port.link_layer, LinkLayer::Ethernet);
}

#[test]
fn only_counts_are_taken_for_counters() {
    let tree = Tree::new();
    tree.write(PORT, &[("counters/link_downed", "N/A (no PMA)\n")]);
    tree.write(PORT, &[("counters/symbol_error", "7\n"), ("state", "1: DOWN\n"), ("hw_counters/lifespan", "10\n")]);
    let facts = tree.probe();
    let port = &facts.devices[0].ports[0];
    assert_eq!((port.state, &port.counters), (PortState::Down, &[("symbol_error".to_owned(), 7)].into()));
    assert!(port.hw_counters.is_empty());
}

#[test]
fn kinds_are_told_apart_whatever_the_device_is_called() {
    let tree = Tree::new();
    assert_eq!(tree.device().kind, DeviceKind::Hardware);
    tree.link(&format!("{CARD}/driver"), "sys/bus/pci/drivers/ib_qib");
    assert_eq!(tree.device().kind, DeviceKind::Onloaded);
    tree.write("sys/class/infiniband/mlx5_0", &[("parent", "eth0\n")]);
    assert_eq!(tree.device().kind, DeviceKind::Software);
    tree.write("sys/class/infiniband/mlx5_0", &[("node_type", "4: RNIC\n")]);
    assert_eq!(tree.device().kind, DeviceKind::Unsupported);
}

#[test]
fn only_a_whole_card_without_a_device_is_idle() {
    let tree = Tree::new();
    for (address, vendor) in
        [("3b:00.1", "0x15b3"), ("5e:00.0", "0x15b3"), ("5e:00.1", "0x15b3"), ("af:00.0", "0x8086")]
    {
        let dir = format!("sys/bus/pci/devices/0000:{address}");
        tree.write(&dir, &[("vendor", vendor), ("device", "0x1017"), ("class", "0x020000")]);
    }
    let idle: Vec<_> = tree.probe().idle_cards.into_iter().map(|card| (card.address, card.ethernet)).collect();
    assert_eq!(idle, [("0000:5e:00.0".to_owned(), true)]);
}

#[test]
fn memlock_is_the_logins_soft_limit_even_for_root_and_slurmds_hard_one() {
    let tree = Tree::new();
    let limits = |soft, hard| format!("Max open files 1024 1024 files\nMax locked memory   {soft}   {hard}   bytes\n");
    tree.write("proc/self", &[("limits", &limits("8388608", "unlimited")), ("status", "CapEff:\t0000000000000000\n")]);
    tree.write("proc/812", &[("limits", &limits("65536", "65536")), ("comm", "slurmd\n")]);
    let limited = |bytes| Some(Memlock::Limited(bytes));
    assert_eq!((tree.probe().memlock, tree.probe().slurmd_memlock), (limited(Bytes::mib(8)), limited(Bytes::kib(64))));
    tree.write("proc/self", &[("status", "CapEff:\t000001ffffffffff\n"), ("uid_map", "  0  0 4294967295\n")]);
    assert_eq!(tree.probe().memlock, limited(Bytes::mib(8)));
}

#[test]
fn facts_survive_the_wire_and_the_record() {
    let mut facts = crate::acceptance::model::facts::samples::cluster(1, 2).remove(0).facts.unwrap();
    facts.slurmd_memlock = Some(Memlock::Limited(Bytes::kib(64)));
    assert_eq!(postcard::from_bytes::<NodeFacts>(&postcard::to_stdvec(&facts).unwrap()).unwrap(), facts);
    assert_eq!(serde_json::from_str::<NodeFacts>(&serde_json::to_string(&facts).unwrap()).unwrap(), facts);
}

#[test]
fn a_mark_on_one_function_makes_its_whole_slot_an_nvswitch_bridge() {
    let tree = Tree::new();
    tree.add_device("mlx5_1", &format!("{SLOT}/0000:3b:00.3"));
    tree.add_device("mlx5_2", &format!("{SLOT}/0000:3c:00.0"));
    assert_eq!(tree.kinds(), [DeviceKind::Hardware; 3]);
    fs::write(tree.path(&format!("{SLOT}/0000:3b:00.3/vpd")), b"\x82\x90VA\x14MLX:SMDL=SW_MNG:MN=1\x78").unwrap();
    assert_eq!(tree.kinds(), [DeviceKind::NvSwitchBridge, DeviceKind::NvSwitchBridge, DeviceKind::Hardware]);
}

#[test]
fn a_device_without_verbs_is_for_management_only_beside_one_that_has_them() {
    let tree = Tree::new();
    tree.add_device("mlx5_1", &format!("{SLOT}/0000:3c:00.0"));
    tree.add_device("smi0", CARD);
    assert_eq!(tree.kinds(), [DeviceKind::Hardware; 3]);
    tree.write("sys/class/infiniband_verbs/uverbs0", &[("ibdev", "mlx5_0\n")]);
    assert_eq!(tree.kinds(), [DeviceKind::Hardware, DeviceKind::Hardware, DeviceKind::Management]);
}

#[test]
fn roce_takes_its_rate_and_counters_from_the_interface_below_a_vlan() {
    let tree = Tree::new();
    tree.make_roce("vlan7");
    assert_eq!(tree.device().ports[0].rate, Some(Gbps(100.0)));
    tree.add_interface("eth0", CARD, "400000\n", "vlan7");
    let port = tree.device().ports.remove(0);
    assert_eq!((port.trained_link().unwrap().to_string(), port.bond), ("400GbE".to_owned(), None));
    assert_eq!(port.counters, [("eth0/carrier_down_count".into(), 2), ("eth0/rx_crc_errors".into(), 7)].into());
}

#[test]
fn a_bond_counts_only_its_own_members_that_carry_traffic() {
    let tree = Tree::new();
    let other_card = format!("{SLOT}/0000:3c:00.0");
    tree.add_device("mlx5_1", &other_card);
    tree.make_roce("vlan7");
    tree.write("sys/class/net/bond0", &[("bonding/mode", "802.3ad 4\n"), ("speed", "625000"), ("carrier", "1")]);
    tree.link("sys/class/net/vlan7/lower_bond0", "sys/class/net/bond0");
    for (name, speed) in [("eth0", "200000"), ("eth1", "-1"), ("eth2", "25000")] {
        tree.add_interface(name, CARD, speed, "bond0");
    }
    tree.add_interface("eth3", &other_card, "400000", "bond0");
    tree.write("sys/class/net/eth2", &[("bonding_slave/state", "backup\n")]);
    let port = tree.device().ports.remove(0);
    let members: Vec<_> = port.interfaces.iter().map(|it| (it.has_link, it.speed, it.is_backup)).collect();
    assert_eq!(members, [(true, Some(Gbps(200.0)), false), (false, None, false), (true, Some(Gbps(25.0)), true)]);
    assert_eq!(
        (port.bond.unwrap().mode.as_str(), port.bond_members, port.rate),
        ("802.3ad", Some(1), Some(Gbps(200.0)))
    );
    assert_eq!(port.counters.len(), 6);
}

#[test]
fn a_later_probe_reads_partition_keys_again_only_after_the_port_was_reset() {
    let tree = Tree::new();
    tree.write(PORT, &[("pkeys/0", "0xffff"), ("counters/symbol_error", "0"), ("counters/link_downed", "0")]);
    let first = tree.probe();
    let again = || with_devices(first.clone(), tree.0.path()).devices.remove(0).ports.remove(0);
    tree.write(PORT, &[("pkeys/0", "0x8001"), ("counters/symbol_error", "3")]);
    assert_eq!((again().pkeys[0].key, again().counters["symbol_error"]), (0xffff, 3));
    tree.write(PORT, &[("counters/link_downed", "1")]);
    assert_eq!(again().pkeys[0].key, 0x8001);
    fs::remove_file(tree.path("sys/class/infiniband/mlx5_0")).unwrap();
    let later = with_devices(first.clone(), tree.0.path());
    assert_eq!((later.devices.len(), later.idle_cards.len()), (0, 1));
}
