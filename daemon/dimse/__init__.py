"""DICOM over the network: the storage SCP, associations, query/retrieve and commitment."""
