"""What mlxlink prints for one end of a mock cable."""

from typing import Any

from .cluster import Signal

LANE_GBPS = {"EDR": 25.78125, "HDR": 53.125, "NDR": 106.25, "XDR": 212.5}
UP_BEFORE_S = 36 * 3600  # how long every link had been up when the lab started


def port_number(label: str, speed: str) -> int:
    """An NDR switch has two ports in each cage, and takes a bare number for the first port of that cage."""
    cage, _, twin = label.partition("/")
    return 2 * int(cage) + int(twin or 1) - 2 if speed == "NDR" else int(cage)


def report(rate: str, signal: Signal, serial: str, age: float) -> dict[str, Any]:
    """The printed error rates average the whole time since the link came up, as the real ones do."""
    width, speed = rate.split("x")
    lanes = int(width)
    bits = LANE_GBPS.get(speed, 10) * 1e9 * lanes
    raw = int(bits * (Signal.raw_ber * UP_BEFORE_S + signal.raw_ber * age))
    symbols = signal.old_symbol_errors + int(bits * signal.symbol_ber * age)

    def ber(errors: int) -> str:
        return f"{errors / bits / (UP_BEFORE_S + age):.0E}".replace("E-0", "E-") if errors else "15E-255"

    light = ",".join(str(0 if signal.copper else dbm) for dbm in signal.rx_dbm[:lanes])
    sections = {
        "Operational Info": {"State": "Active", "Speed": f"IB-{speed}", "Width": f"{lanes}x"},
        "Troubleshooting Info": {"Status Opcode": "0", "Recommendation": "No issue was observed"},
        "Physical Counters and BER Info": {
            "Time Since Last Clear [Min]": f"{(UP_BEFORE_S + age) // 6 / 10}",
            "Link Down Counter": "0",
            "Effective Physical Errors": str(symbols),
            "Symbol Errors": str(symbols),
            "Symbol BER": ber(symbols),
            "Raw Physical BER": ber(raw),
            "Raw Physical Errors Per Lane": {"values": [str(raw // lanes)] * lanes},
        },
        "Module Info": {
            "Cable Type": "Passive copper cable" if signal.copper else "Optical Module (separated)",
            "Vendor Name": "NVIDIA",
            "Vendor Part Number": "MCP7Y00-N002" if signal.copper else "MMA4Z00-NS400",
            "Vendor Serial Number": serial,
            "Transfer Distance [m]": "2" if signal.copper else "0.0",
            "Rx Power Current [dBm]": f"{light} [{'0..0' if signal.copper else '-8..6'}]",
        },
    }
    return {"result": {"output": sections}, "status": {"code": 0, "message": "success"}}
