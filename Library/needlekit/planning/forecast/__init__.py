"""The one forecast of where a needle goes. Plans, holes, advice and a site's learning all use it."""
