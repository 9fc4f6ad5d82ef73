#pragma once

#include <boost/intrusive/list.hpp>

namespace penstock {

// Intrusive lists, which neither own nor allocate. An element derives from `Link`, with one tag per
// list if it can be in several. unlink() or its destructor removes it.
template <class Tag = void>
struct LinkTag;

template <class Tag = void>
using Link =
    boost::intrusive::list_base_hook<boost::intrusive::tag<LinkTag<Tag>>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class Element, class Tag = void>
using List = boost::intrusive::list<Element, boost::intrusive::base_hook<Link<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

}  // namespace penstock
