//! Real traces whose clocks already agree, or nearly.

trials![];
