package dev.firmlog;

import java.util.ArrayList;
import java.util.List;

/**
 * Goes round the given endpoints and the leader that was named last. A redirect is a detour of one
 * hop, so members that name each other cannot trap it. Thread-safe.
 */
final class Route {
  private final int given;
  private final boolean onlyRings;

  /** Those given, and at most one more. */
  private final List<Endpoint> endpoints;

  private int position;
  private Endpoint detour;
  private boolean metGroup;

  Route(List<Endpoint> endpoints) {
    given = endpoints.size();
    onlyRings = endpoints.stream().allMatch(endpoint -> endpoint.kind() == Endpoint.Kind.RING);
    this.endpoints = new ArrayList<>(endpoints);
  }

  synchronized Endpoint current() {
    return detour != null ? detour : endpoints.get(position);
  }

  /** How many attempts reach every endpoint. */
  synchronized int roundSize() {
    return endpoints.size() + (detour != null ? 1 : 0);
  }

  synchronized boolean hasChoice() {
    return endpoints.size() > 1;
  }

  /** Whether only one endpoint was given. */
  boolean isLone() {
    return given == 1;
  }

  /** The longest pause between attempts. */
  synchronized long maxPause() {
    return metGroup || given > 1 ? 100 * Time.MILLISECOND : Time.SECOND;
  }

  /** Moves on because of {@code failure}, unless another thread has already. */
  synchronized void leave(Endpoint endpoint, FirmlogException failure) {
    metGroup |= Errors.isGroupRefusal(failure);
    if (!endpoint.equals(current())) {
      return;
    }
    boolean onDetour = detour != null;
    detour = null;
    if (!onlyRings && Endpoint.isHostAndPort(failure.leader())) {
      Endpoint leader = new Endpoint(Endpoint.Kind.TCP, failure.leader());
      if (!endpoints.contains(leader)) {
        endpoints.subList(given, endpoints.size()).clear();
        endpoints.add(leader);
      }
      if (!onDetour) {
        detour = leader;
        return;
      }
    }
    position = (position + 1) % endpoints.size();
    // With the same endpoint twice in a row, a silent one would cost double.
    if (onDetour && endpoint.equals(current())) {
      position = (position + 1) % endpoints.size();
    }
  }

  /** Whether no further attempt can cure {@code failure}. */
  boolean isFinal(FirmlogException failure) {
    return Errors.isPermanent(failure) || (onlyRings && isLone() && !failure.leader().isEmpty());
  }
}
